//! Taking a vendor's build, and going back on that.

use std::sync::Arc;

use jiff::Timestamp;
use proviso_policy::value::sha256;
use proviso_store::agents::State;
use proviso_store::ledger::Operation;
use proviso_store::{Transaction, components};

use super::{Controls, Operator};
use crate::project::off_runtime;
use crate::{Error, ErrorKind, Host};

/// How many times an agent can be rolled back before it has the manifest's component again.
const MAX_BUILDS: usize = 20;

/// Of one agent, so that a vendor cannot fill the database.
const MAX_KEPT: usize = 100;

impl Host {
    /// Makes this the agent's component on every node, if it is within the lock file and compiles.
    pub(crate) async fn deploy(
        &self,
        bytes: Arc<[u8]>,
        operator: Operator,
    ) -> Result<State, Error> {
        let (guests, controls) = (self.guests(), Controls::of(self));
        let uploads = guests.uploads.as_ref().ok_or_else(|| {
            Error::new(
                ErrorKind::Forbidden,
                format!(
                    "`{}` takes no uploads: its manifest needs `deploy = true` under [agent]",
                    controls.agent()
                ),
            )
        })?;
        let hash = uploads.admit(bytes.clone()).await?.sandbox().await?.sha256.clone();
        // The runs so far have to replay when its file has gone.
        let own = guests.agent.clone();
        let own =
            off_runtime(move || Ok(own.bytes().ok().map(|bytes| (sha256(&bytes), bytes)))).await?;
        let change = move |tx: &mut Transaction<'_>, state: &mut State| {
            if state.builds.last() == Some(&hash) {
                return Ok(Ok(None));
            } else if state.kept.len() >= MAX_KEPT && !state.kept.contains_key(&hash) {
                return Ok(Err(format!(
                    "{MAX_KEPT} components of this agent are kept: `proviso prune` frees old ones"
                )));
            }
            let own = own
                .iter()
                .filter(|_| state.builds.is_empty())
                .map(|(hash, bytes)| (hash, &bytes[..]));
            for (hash, bytes) in Vec::from_iter(own.chain([(&hash, &*bytes)])) {
                if state.kept.insert(hash.clone(), tx.now()).is_none() {
                    components::keep(tx, hash, bytes)?;
                }
            }
            state.kept.extend(state.builds.last().map(|replaced| (replaced.clone(), tx.now())));
            state.builds.push(hash.clone());
            state.builds.drain(..state.builds.len().saturating_sub(MAX_BUILDS));
            Ok(Ok(Some(Operation::Deploy { component: hash.clone() })))
        };
        controls.change(operator, change).await
    }
}

impl Controls {
    /// Goes back to the component that was live before the present one.
    pub async fn roll_back(&self, operator: Operator) -> Result<State, Error> {
        let has_own = self.settings.agent.component.is_some();
        let change = move |tx: &mut Transaction<'_>, state: &mut State| {
            let Some(replaced) = state.builds.pop().filter(|_| has_own || !state.builds.is_empty())
            else {
                return Ok(Err("there is no earlier component to go back to".to_owned()));
            };
            state.kept.insert(replaced, tx.now());
            Ok(Ok(Some(Operation::Rollback { component: state.builds.last().cloned() })))
        };
        self.change(operator, change).await
    }

    /// Deletes the components that were last live before this time. The live one stays, and so does
    /// the one before it.
    pub(super) async fn forget_builds(&self, before: Timestamp) -> Result<(), Error> {
        let forget = move |tx: &mut Transaction<'_>| {
            let mut state = State::lock(tx)?;
            let needed = Vec::from_iter(state.builds.iter().rev().take(2).cloned());
            for (hash, _) in
                state.kept.extract_if(.., |hash, at| *at < before && !needed.contains(hash))
            {
                components::remove(tx, &hash)?;
                state.builds.retain(|build| *build != hash);
            }
            state.write(tx)
        };
        Ok(self.writer()?.write(forget).await?)
    }
}
