//! What can go wrong with a database.

use std::time::Duration;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// One statement was refused. Its transaction goes on.
    #[error("{0}")]
    Refused(String),
    /// A statement or the commit was refused, and the whole transaction is undone.
    #[error("{0}")]
    Aborted(String),
    /// The database cannot be used: it is full, broken or not there.
    #[error("{0}")]
    Unavailable(String),
    #[error("the database is locked: another writer held it for over {0:?}")]
    Locked(Duration),
    #[error("Proviso's tables are damaged: {0}")]
    Damaged(String),
    /// The commit was sent, and no answer came.
    #[error("{0}")]
    InDoubt(String),
    #[error("another process has taken over this run's key")]
    KeyLost,
    #[error("the agent `{0}` is paused")]
    Paused(String),
    /// Nothing was done. The policy has to be checked again.
    #[error("the database's schema is changing: try again")]
    SchemaChanged,
    /// It lost a race. The store tries again until its time is up.
    #[error("the database is busy: the transaction conflicted with others every time")]
    Conflict,
    /// It went a way that needs a transaction to itself, or savepoints. The store runs it again so.
    #[error("internal error: a job that needed more care was not run again")]
    NeedsCare,
}

pub type Result<T> = std::result::Result<T, StoreError>;

/// The inner error is why a statement of the manifest was refused. The transaction goes on.
pub type Refusable<T> = Result<std::result::Result<T, String>>;

pub(crate) fn refusable<T>(result: Result<T>) -> Refusable<T> {
    match result {
        Err(StoreError::Refused(why)) => Ok(Err(why)),
        other => other.map(Ok),
    }
}

pub fn damaged(what: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(what.to_string())
}

pub(crate) fn crashed() -> StoreError {
    StoreError::Unavailable("internal error: a database task ended without an answer".into())
}
