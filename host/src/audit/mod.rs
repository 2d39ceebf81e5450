//! Auditing: what an agent can reach, and what the ledger says that it did. Nothing here can write.

mod reach;
pub(crate) mod replay;

use std::collections::BTreeMap;

use proviso_policy::Outcome;
use proviso_policy::value::Access;
use proviso_store::ledger::{RunRecord, Status};
use proviso_store::{Reader, Snapshot};
use serde::Serialize;

pub use self::reach::Reach;
use crate::project::{Project, Source};
use crate::{Error, ErrorKind, Run};

/// For reading the ledger, which needs only the manifest's database: its rules need not check.
pub(crate) async fn open_ledger(source: Source) -> Result<Reader, Error> {
    Project::with(source, |project| match project.location(Access::Read)? {
        location if location.exists() => project.reader(location),
        location => {
            let why = format!("there is no database at {location}, so nothing has run yet");
            Err(Error::new(ErrorKind::Database, why))
        }
    })
    .await
}

/// One line of the log.
#[derive(Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub(crate) struct Summary {
    pub run: String,
    pub at: String,
    pub agent: String,
    pub status: Status,
    pub caller: serde_json::Value,
    /// How many proposals have each outcome.
    pub outcomes: BTreeMap<Outcome, usize>,
}

impl Summary {
    pub fn load(db: &mut Snapshot<'_>, id: &str) -> proviso_store::Result<Self> {
        let mut record = RunRecord::load(db, id)?;
        let started = record.started.take().map(|(at, started)| (at, started.name, started.caller));
        let ((at, agent, caller), run) = (started.unwrap_or_default(), Run::recorded(id, record));
        Ok(Self { outcomes: run.outcomes(), run: run.id, at, agent, status: run.status, caller })
    }
}
