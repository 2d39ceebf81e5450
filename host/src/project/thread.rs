//! Threads for loading. They may block, and have the deep stack that the expression parser needs.

use std::thread::JoinHandle;

use proviso_policy::Manifest;

use crate::{Error, ErrorKind};

pub(crate) async fn off_runtime<T: Send + 'static>(
    job: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let (reply, answer) = tokio::sync::oneshot::channel();
    spawn(move || drop(reply.send(job())))?;
    answer.await.map_err(|_| Error::crashed())?
}

/// As [`off_runtime`], for a caller that may block.
pub(crate) fn blocking<T: Send + 'static>(
    job: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    spawn(job)?.join().map_err(|_| Error::crashed())?
}

fn spawn<T: Send + 'static>(
    job: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, Error> {
    let thread =
        std::thread::Builder::new().name("proviso-load".into()).stack_size(Manifest::STACK);
    thread
        .spawn(job)
        .map_err(|error| Error::new(ErrorKind::Internal, format!("cannot start a thread: {error}")))
}
