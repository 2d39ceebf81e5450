//! What a long-running service needs of a host, beyond the public API.

use proviso_policy::Policy;
use proviso_policy::value::time;
use proviso_store::Reader;

use super::{Error, Host};
use crate::Reach;

impl Host {
    pub(crate) fn policy(&self) -> &Policy {
        &self.0.gate.policy
    }

    pub(crate) fn reader(&self) -> &Reader {
        &self.0.gate.reader
    }

    /// Compiles every component, so that a bad one shows now and not at the first run.
    pub(crate) async fn warm_up(&self) -> Result<Reach, Error> {
        let agent = self.0.guests.agent.clone();
        self.0.guests.load_reviewers().await?;
        if agent.path.is_some() {
            agent.sandbox().await?;
        }
        let policy = self.0.gate.policy.clone();
        super::project::off_runtime(move || {
            let binary = agent.path.is_some().then(|| agent.binary()).transpose()?;
            Ok(Reach::new(binary.as_ref(), Some(&policy)))
        })
        .await
    }

    /// Rejects the holds that have run out.
    pub(crate) async fn expire(&self) -> Result<(), Error> {
        Ok(self.0.gate.expire(time::now()).await?)
    }
}
