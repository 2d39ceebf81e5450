//! One connection, driven by the thread that uses it. Statements that need no answer are queued,
//! and travel with the next one that does.

use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::{join, join_all};
use tokio::runtime::Runtime;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error, Row, Statement};

use super::Location;
use super::convert::Param;
use crate::{Cap, StoreError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Wire {
    client: Option<Client>,
    runtime: Option<Runtime>,
    queued: Vec<(Statement, Vec<Param>)>,
}

/// Which statement an error came from.
pub(super) enum Failed {
    Queued(Error),
    This(Error),
}

/// The rows, of which there is one too many if they pass the cap, and how many were changed.
pub(super) struct Answer {
    pub rows: Vec<Row>,
    pub bytes: usize,
    pub changed: u64,
}

impl Wire {
    pub fn connect(location: &Location) -> crate::Result<Self> {
        let connect = || -> Result<Self, Box<dyn std::error::Error>> {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let tls = location.trust.connector()?;
            let connecting =
                async { tokio::time::timeout(CONNECT_TIMEOUT, location.config.connect(tls)).await };
            let (client, connection) =
                runtime.block_on(connecting)?.map_err(|error| message(&error))?;
            runtime.spawn(connection);
            Ok(Self { client: Some(client), runtime: Some(runtime), queued: Vec::new() })
        };
        connect()
            .map_err(|error| StoreError::Unavailable(format!("cannot open {location}: {error}")))
    }

    #[expect(clippy::expect_used, reason = "they are taken only by `drop`")]
    fn parts(&self) -> (&Runtime, &Client) {
        self.runtime.as_ref().zip(self.client.as_ref()).expect("an open connection")
    }

    /// Whether the server has hung up, as far as can be told without asking it.
    pub fn is_closed(&self) -> bool {
        let (runtime, client) = self.parts();
        runtime.block_on(async {
            // One turn sees that the socket is readable, and the next reads it.
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
        });
        client.is_closed()
    }

    pub fn script(&self, sql: &str) -> Result<(), Error> {
        let (runtime, client) = self.parts();
        runtime.block_on(client.batch_execute(sql))
    }

    /// A parameter of type `UNKNOWN` gets the type that its place calls for.
    pub fn prepare(&mut self, sql: &str, types: &[Type]) -> Result<Statement, Failed> {
        self.flush().map_err(Failed::Queued)?;
        let (runtime, client) = self.parts();
        runtime.block_on(client.prepare_typed(sql, types)).map_err(Failed::This)
    }

    pub fn queue(&mut self, statement: Statement, params: Vec<Param>) {
        self.queued.push((statement, params));
    }

    pub fn forget_queued(&mut self) {
        self.queued.clear();
    }

    pub fn flush(&mut self) -> Result<(), Error> {
        self.send(async |_| ()).0
    }

    pub fn query(
        &mut self,
        statement: &Statement,
        params: &[Param],
        cap: Cap,
    ) -> Result<Answer, Failed> {
        let (queued, answer) = self.send(async |client| {
            let mut stream = pin!(client.query_raw(statement, params).await?);
            let mut answer = Answer { rows: Vec::new(), bytes: 0, changed: 0 };
            while answer.rows.len() <= cap.rows
                && answer.bytes <= cap.bytes
                && let Some(row) = stream.try_next().await?
            {
                answer.bytes += row.raw_size_bytes();
                answer.rows.push(row);
            }
            Ok(Answer { changed: stream.rows_affected().unwrap_or(0), ..answer })
        });
        queued.map_err(Failed::Queued).and(answer.map_err(Failed::This))
    }

    /// The driver sends requests in the order in which they are first polled.
    fn send<T>(&mut self, last: impl AsyncFnOnce(&Client) -> T) -> (Result<(), Error>, T) {
        let queued = std::mem::take(&mut self.queued);
        let (runtime, client) = self.parts();
        // Beyond this many, `join_all` does not poll them all at once.
        let (early, late) = queued.split_at(queued.len().saturating_sub(30));
        let run = |batch| {
            join_all(<[_]>::iter(batch).map(|(statement, params): &(Statement, Vec<Param>)| {
                client.execute_raw(statement, params)
            }))
        };
        runtime.block_on(async {
            let mut results = Vec::new();
            for batch in early.chunks(30) {
                results.extend(run(batch).await);
            }
            let (rest, last) = join(run(late), last(client)).await;
            (results.into_iter().chain(rest).try_for_each(|result| result.map(drop)), last)
        })
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.queued.clear();
        drop(self.client.take());
        // Dropping it would block, which a thread of another runtime may not.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// The server's own words. A value that they quote is cut off, since the agent may be shown them.
pub(super) fn message(error: &Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(db), _) if is_class(db.code(), &["22"]) => db
            .message()
            .split('"')
            .next()
            .unwrap_or_default()
            .trim_end_matches([':', ' '])
            .to_owned(),
        (Some(db), _) => db.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

pub(super) fn is_class(code: &SqlState, classes: &[&str]) -> bool {
    classes.iter().any(|class| code.code().starts_with(class))
}
