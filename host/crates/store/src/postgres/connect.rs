//! Finding a host that answers, and is the kind of server that the URL asks for.

use std::sync::atomic::Ordering;

use tokio::task::AbortHandle;
use tokio_postgres::{Client, Config, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Location;
use super::url::Target;
use super::wire::message;

/// The last gives the name that the server's connection was opened with. A pooler sets it later.
const ABOUT: &str = "SELECT current_setting('transaction_read_only') = 'on', pg_is_in_recovery(),
    set_config('application_name', NULL, true)";

pub(super) struct Connected {
    pub client: Client,
    /// The task that drives its socket.
    pub socket: AbortHandle,
    pub is_pooled: bool,
    is_read_only: bool,
    is_standby: bool,
}

/// Starts with the host that answered last, so that one that hangs costs its timeout once.
pub(super) async fn connect(location: &Location) -> Result<Connected, String> {
    let url = &location.url;
    let tls = url.tls.connector().map_err(|error| error.to_string())?;
    let first = location.last_host.load(Ordering::Relaxed);
    let (mut failures, mut second_best) = (Vec::new(), None);
    for at in (first..url.hosts.len()).chain(0..first) {
        let attempt =
            tokio::time::timeout(url.timeout, open(&url.hosts[at], tls.clone(), url.is_pooled));
        match attempt.await {
            Ok(Ok(connected)) if connected.is(url.target) => {
                location.last_host.store(at, Ordering::Relaxed);
                return Ok(connected);
            }
            Ok(Ok(connected)) if url.target == Target::PreferStandby => {
                second_best = second_best.or(Some(connected))
            }
            Ok(Ok(_)) => failures.push(
                "it is not the kind of server that `target_session_attrs` asks for".to_owned(),
            ),
            Ok(Err(error)) => failures.push(message(&error)),
            Err(_) => failures.push(format!("it did not answer within {:?}", url.timeout)),
        }
    }
    second_best.ok_or_else(|| failures.join("; and the next host: "))
}

async fn open(
    config: &Config,
    tls: MakeRustlsConnect,
    is_pooled: Option<bool>,
) -> Result<Connected, tokio_postgres::Error> {
    let (client, connection) = config.connect(tls).await?;
    let socket = tokio::spawn(connection).abort_handle();
    let answer = client.simple_query(ABOUT).await?;
    let cell = |at: usize| {
        answer.iter().find_map(|part| {
            if let SimpleQueryMessage::Row(row) = part { row.get(at) } else { None }
        })
    };
    Ok(Connected {
        is_read_only: cell(0) == Some("t"),
        is_standby: cell(1) == Some("t"),
        is_pooled: is_pooled.unwrap_or(cell(2) != config.get_application_name()),
        client,
        socket,
    })
}

impl Connected {
    fn is(&self, target: Target) -> bool {
        match target {
            Target::Any => true,
            Target::ReadWrite => !self.is_read_only,
            Target::ReadOnly => self.is_read_only,
            Target::Primary => !self.is_standby,
            Target::Standby | Target::PreferStandby => self.is_standby,
        }
    }
}
