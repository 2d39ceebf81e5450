//! Components that come from the database, and that the lock file stands for.

use std::sync::Arc;

use proviso_policy::Settings;
use proviso_store::{Reader, components, damaged};
use tokio::sync::Mutex;

use super::{Component, off_runtime};
use crate::{Error, ErrorKind, Reach};

pub(crate) struct Uploads {
    settings: Settings,
    /// The lock file as it was when the manifest was loaded, or why it could not be read.
    lock: Result<String, String>,
    /// The one that was last asked for, by its hash.
    latest: Mutex<Option<(String, Arc<Component>)>>,
}

impl Uploads {
    pub(super) fn new(settings: Settings, lock: Result<String, String>) -> Self {
        Self { settings, lock, latest: Mutex::default() }
    }

    /// Refuses a component whose imports go beyond the lock file. It is not yet compiled.
    pub async fn admit(&self, bytes: Arc<[u8]>) -> Result<Arc<Component>, Error> {
        let lock = self.lock.clone().map_err(|why| {
            Error::new(
                ErrorKind::Conflict,
                format!(
                    "an upload is held to the lock file: {why}; `proviso inspect --lock` writes it"
                ),
            )
        })?;
        let component = Component::of_bytes(bytes, &self.settings);
        off_runtime(move || {
            let reach = Reach::new(Some(&component.binary()?), None);
            let beyond = reach
                .0
                .imports_beyond(&lock)
                .map_err(|why| Error::new(ErrorKind::Conflict, format!("the lock file: {why}")))?;
            match (&reach.refusals()[..], &beyond[..]) {
                ([], []) => Ok(Arc::new(component)),
                ([], beyond) => Err(component.refusal(&format!(
                    "the lock file does not have its import of {}",
                    beyond.join(", ")
                ))),
                (refusals, _) => Err(component.refusal(&refusals.join("; "))),
            }
        })
        .await
    }

    /// Each node admits it again, since its lock file may have changed.
    pub async fn load(&self, reader: &Reader, hash: &str) -> Result<Arc<Component>, Error> {
        let mut latest = self.latest.lock().await;
        if let Some((_, component)) = latest.as_ref().filter(|(known, _)| known == hash) {
            return Ok(component.clone());
        }
        let (agent, wanted) = (self.settings.agent.name.clone(), hash.to_owned());
        let bytes = reader.read(move |db| components::find(db, &agent, &wanted)).await?;
        let bytes =
            bytes.ok_or_else(|| damaged(format_args!("the component {hash:.12} is missing")))?;
        let component = self.admit(bytes.into()).await?;
        *latest = Some((hash.to_owned(), component.clone()));
        Ok(component)
    }
}
