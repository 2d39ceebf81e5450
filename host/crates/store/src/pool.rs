//! Connections that are opened as they are needed, and used on threads that may block.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::Semaphore;

use super::{Result, crashed};

pub(super) struct Pool<C> {
    idle: Mutex<Vec<C>>,
    /// After the connections, since it may keep a scratch database in being.
    open: Box<dyn Fn() -> Result<C> + Send + Sync>,
    slots: Arc<Semaphore>,
}

impl<C: Send + 'static> Pool<C> {
    pub fn new(size: usize, open: impl Fn() -> Result<C> + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            idle: Mutex::default(),
            open: Box::new(open),
            slots: Arc::new(Semaphore::new(size)),
        })
    }

    /// Once it has begun, `job` runs to its end even if this future is dropped.
    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&mut C) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (pool, slot) = (self.clone(), self.slots.clone().acquire_owned().await);
        let task = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            pool.with(job)?
        });
        task.await.map_err(|_| crashed())?
    }

    /// Blocks.
    pub fn with<T>(&self, job: impl FnOnce(&mut C) -> T) -> Result<T> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let reused = idle().pop();
        let mut connection = reused.map_or_else(&self.open, Ok)?;
        let result = job(&mut connection);
        idle().push(connection);
        Ok(result)
    }
}
