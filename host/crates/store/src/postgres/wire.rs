//! One connection, driven by the thread that uses it. Requests are sent together, and answered in
//! order.

use std::borrow::Cow;
use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::FuturesOrdered;
use futures_util::{SinkExt, StreamExt, TryStreamExt};
use proviso_policy::Cap;
use tokio::runtime::Runtime;
use tokio::task::AbortHandle;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error, Row, Statement};

use super::Location;
use super::connect::{Connected, connect};
use super::convert::Param;
use crate::StoreError;

pub(super) struct Wire {
    client: Option<Client>,
    runtime: Option<Runtime>,
    socket: AbortHandle,
    /// How long one wait for the server may last. After that we hang up.
    pub patience: Duration,
    was_silent: Cell<bool>,
    /// Whether each transaction may get another of the server's connections.
    pub is_pooled: bool,
}

pub(super) enum Request {
    /// Statements with no values, whose rows are not wanted.
    Script(Cow<'static, str>),
    Query(Statement, Vec<Param>, Cap),
}

/// The rows, of which there is one too many if they pass the cap, and how many were changed.
#[derive(Default)]
pub(super) struct Answer {
    pub rows: Vec<Row>,
    pub bytes: usize,
    pub changed: u64,
}

impl Wire {
    pub fn connect(location: &Location) -> crate::Result<Self> {
        let open = || -> Result<Self, Box<dyn std::error::Error>> {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let Connected { client, socket, is_pooled, .. } =
                runtime.block_on(connect(location))?;
            Ok(Self {
                socket,
                is_pooled,
                client: Some(client),
                runtime: Some(runtime),
                patience: Duration::MAX,
                was_silent: Cell::new(false),
            })
        };
        open().map_err(|error| StoreError::Unavailable(format!("cannot open {location}: {error}")))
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

    /// Whether we have hung up because the server did not answer in time.
    pub fn was_silent(&self) -> bool {
        self.was_silent.get()
    }

    pub fn script(&self, sql: &str) -> Result<(), Error> {
        self.wait(self.parts().1.batch_execute(sql))
    }

    /// `sql` is a `COPY … FROM stdin`.
    pub fn copy(&self, sql: &str, rows: String) -> Result<(), Error> {
        self.wait(async {
            let mut sink = pin!(self.parts().1.copy_in(sql).await?);
            sink.send(Bytes::from(rows)).await?;
            sink.finish().await.map(drop)
        })
    }

    /// A parameter of type `UNKNOWN` gets the type that its place calls for.
    pub fn prepare(&self, sql: &str, types: &[Type]) -> Result<Statement, Error> {
        self.wait(self.parts().1.prepare_typed(sql, types))
    }

    /// The driver sends requests in the order in which they are first polled.
    pub fn send<'r>(
        &self,
        requests: impl Iterator<Item = &'r Request>,
    ) -> Vec<Result<Answer, Error>> {
        let answers = requests.map(|request| answer(self.parts().1, request));
        self.wait(FuturesOrdered::from_iter(answers).collect())
    }

    /// Hanging up fails whatever has not been answered.
    fn wait<T>(&self, answers: impl Future<Output = T>) -> T {
        self.parts().0.block_on(async {
            let mut answers = pin!(answers);
            if let Ok(answers) = tokio::time::timeout(self.patience, &mut answers).await {
                return answers;
            }
            self.was_silent.set(true);
            self.socket.abort();
            answers.await
        })
    }
}

async fn answer(client: &Client, request: &Request) -> Result<Answer, Error> {
    let (statement, params, cap) = match request {
        Request::Script(sql) => return client.batch_execute(sql).await.map(|()| Answer::default()),
        Request::Query(statement, params, cap) => (statement, params, cap),
    };
    let (mut stream, mut answer) =
        (pin!(client.query_raw(statement, params).await?), Answer::default());
    while answer.rows.len() <= cap.rows
        && answer.bytes <= cap.bytes
        && let Some(row) = stream.try_next().await?
    {
        answer.bytes += row.raw_size_bytes();
        answer.rows.push(row);
    }
    Ok(Answer { changed: stream.rows_affected().unwrap_or(0), ..answer })
}

impl Drop for Wire {
    fn drop(&mut self) {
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
