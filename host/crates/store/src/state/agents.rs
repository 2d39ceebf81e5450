//! What an operator has set for an agent, on all nodes: whether it is paused, and which build is live.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use proviso_policy::value::to_json_text;
use serde::{Deserialize, Serialize};

use crate::connection::{Arg, Row};
use crate::turn::Format;
use crate::{Result, Snapshot, StoreError, Transaction, damaged, tables};

/// How long a node goes by what it has read. A change is in force everywhere after this.
pub const TAKES_EFFECT: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub paused: Option<Paused>,
    /// The hashes of the uploads that a rollback goes through. The last is live, and with none the
    /// manifest's own component is.
    pub builds: Vec<String>,
    /// Each component that is kept, and when it was last live.
    pub kept: BTreeMap<String, Timestamp>,
}

/// Who paused an agent, and when.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Paused {
    pub by: String,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl State {
    pub fn read(db: &mut Snapshot<'_>, agent: &str) -> Result<Self> {
        if tables::format(db)? != Format::Current {
            return Ok(Self::default());
        }
        Self::of(
            db.own("SELECT body FROM proviso_agents WHERE name = ?1", &[Arg::Text(agent)])?.pop(),
        )
    }

    /// Reads it in order to change it.
    pub fn lock(tx: &mut Transaction<'_>) -> Result<Self> {
        let lock = "INSERT INTO proviso_agents (name, body) VALUES (?1, '{}')
            ON CONFLICT (name) DO UPDATE SET body = proviso_agents.body RETURNING body";
        Self::of(tx.own(lock, &[Arg::Text(&tx.tenant.agent)])?.pop())
    }

    pub fn write(&self, tx: &mut Transaction<'_>) -> Result<()> {
        let update = "UPDATE proviso_agents SET body = ?2 WHERE name = ?1";
        tx.own(update, &[&*tx.tenant.agent, &to_json_text(self)].map(Arg::Text)).map(drop)
    }

    pub fn ensure_running(&self, agent: &str) -> Result<()> {
        self.paused.as_ref().map_or(Ok(()), |_| Err(StoreError::Paused(agent.to_owned())))
    }

    fn of(row: Option<Row>) -> Result<Self> {
        row.map_or_else(
            || Ok(Self::default()),
            |row| serde_json::from_str(row.text(0)).map_err(damaged),
        )
    }
}

/// Spares nearly every run and every commit a look at the table.
#[derive(Default)]
pub struct Watch(Mutex<Option<(Timestamp, Arc<State>)>>);

impl Watch {
    pub fn recent(&self, now: Timestamp) -> Option<Arc<State>> {
        let (at, state) = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()?;
        Duration::try_from(now.duration_since(at))
            .is_ok_and(|age| age < TAKES_EFFECT)
            .then_some(state)
    }

    /// `asked` is from before the read.
    pub fn saw(&self, asked: Timestamp, state: State) -> Arc<State> {
        let state = Arc::new(state);
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((asked, state.clone()));
        state
    }
}

/// Whatever applies a proposal or sends a request calls this in its transaction.
pub fn ensure_running(tx: &mut Transaction<'_>) -> Result<()> {
    let (tenant, now) = (tx.tenant, tx.now());
    let state = match tenant.watch.recent(now) {
        Some(state) => state,
        None => tenant.watch.saw(now, State::read(&mut tx.read(), &tenant.agent)?),
    };
    state.ensure_running(&tenant.agent)
}
