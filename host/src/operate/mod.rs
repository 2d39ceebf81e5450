//! What an operator does to an agent and its ledger. All of it goes through the database, so it
//! holds on every node, and all of it is recorded with who did it.

mod builds;
mod removal;

use std::sync::Arc;

use proviso_policy::Settings;
use proviso_policy::value::Access;
use proviso_store::agents::{self, Paused, State};
use proviso_store::ledger::{self, Operated, Operation};
use proviso_store::{Database, Reader, SystemClock, Transaction, Writer};

pub(crate) use self::removal::{Removed, Whose};
use crate::project::{Project, Source};
use crate::{Error, ErrorKind, Host};

/// Who does it, and why.
#[derive(Clone)]
pub(crate) struct Operator {
    pub name: String,
    pub note: Option<String>,
}

/// One agent's part of a database. It needs no rules that check, and no component.
pub(crate) struct Controls {
    settings: Settings,
    policy: String,
    reader: Reader,
    /// None for a dry run.
    writer: Option<Writer>,
}

impl Controls {
    pub async fn open(source: Source) -> Result<Self, Error> {
        let (dry_run, progress, reader) = (source.dry_run, source.progress(), source.clone());
        let (settings, policy, writer) = Project::with(source, move |project| {
            let open = || {
                let database = Database::shared(project.writable()?);
                Ok::<_, Error>(Writer::open(
                    &database,
                    project.settings(),
                    None,
                    Arc::new(SystemClock),
                    progress,
                )?)
            };
            Ok((project.settings().clone(), project.hash(), (!dry_run).then(open).transpose()?))
        })
        .await?;
        Ok(Self { settings, policy, writer, reader: crate::audit::open_ledger(reader).await? })
    }

    pub fn of(host: &Host) -> Self {
        let gate = host.gate();
        Self {
            settings: gate.policy.settings.clone(),
            policy: gate.policy.hash.clone(),
            reader: gate.reader.clone(),
            writer: gate.writer.clone(),
        }
    }

    pub fn agent(&self) -> &str {
        &self.settings.agent.name
    }

    pub fn writer(&self) -> Result<&Writer, Error> {
        self.writer
            .as_ref()
            .ok_or_else(|| Error::new(ErrorKind::Forbidden, "a dry run cannot write"))
    }

    /// To pause what is paused changes nothing, and is not recorded. Nor is the opposite.
    pub async fn set_paused(&self, is_paused: bool, operator: Operator) -> Result<State, Error> {
        let Operator { name, note } = operator.clone();
        let change = move |tx: &mut Transaction<'_>, state: &mut State| {
            if state.paused.is_some() == is_paused {
                return Ok(Ok(None));
            }
            state.paused =
                is_paused.then(|| Paused { by: name.clone(), at: tx.now(), note: note.clone() });
            Ok(Ok(Some(if is_paused { Operation::Pause } else { Operation::Resume })))
        };
        self.change(operator, change).await
    }

    /// Changes the agent's state, and returns once every node goes by that. `change` gives what it
    /// did, or else why it conflicts with the state.
    async fn change(
        &self,
        operator: Operator,
        change: impl Fn(
            &mut Transaction<'_>,
            &mut State,
        ) -> proviso_store::Result<Result<Option<Operation>, String>>
        + Send
        + 'static,
    ) -> Result<State, Error> {
        let (writer, record) = (self.writer()?, self.recorder(operator)?);
        let changed = writer.write(move |tx| {
            let mut state = State::lock(tx)?;
            match change(tx, &mut state)? {
                Ok(Some(operation)) => {
                    state.write(tx).and_then(|()| record(tx, operation)).map(|()| Ok(state))
                }
                Ok(None) => Ok(Ok(state)),
                Err(conflict) => Ok(Err(conflict)),
            }
        });
        let state = changed.await?.map_err(|why| Error::new(ErrorKind::Conflict, why))?;
        // It is durable already, and the next checkpoint takes in what this one missed.
        let _ = tokio::join!(writer.checkpoint(), tokio::time::sleep(agents::TAKES_EFFECT));
        Ok(state)
    }

    fn recorder(
        &self,
        Operator { name, note }: Operator,
    ) -> Result<impl Fn(&mut Transaction<'_>, Operation) -> proviso_store::Result<()> + use<>, Error>
    {
        if name.trim().is_empty() {
            return Err(Error::input("whoever does this needs a name"));
        }
        let policy = self.policy.clone();
        Ok(move |tx: &mut Transaction<'_>, operation| {
            ledger::record_operation(
                tx,
                &policy,
                Operated { operation, by: name.clone(), note: note.clone() },
            )
        })
    }
}

/// Overwrites what a SQLite file still has of rows that were deleted.
pub(crate) async fn scrub(source: Source) -> Result<(), Error> {
    Project::with(source, |project| {
        Ok(project.location(Access::Write)?.scrub(project.settings().limits.lock_time)?)
    })
    .await
}
