//! What operators do. Each operation is recorded as a run of its own, with no caller.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Ended, Entry, Event, Started, append, new_run_id};
use crate::{Result, Transaction};

/// What an operator did.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Operated {
    #[serde(flatten)]
    pub operation: Operation,
    pub by: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "operation", rename_all = "lowercase")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Operation {
    Pause,
    Resume,
    Deploy {
        component: String,
    },
    /// To the manifest's own component, if there is no other.
    Rollback {
        component: Option<String>,
    },
    /// It does not say whose they were.
    Erase {
        runs: u64,
    },
    Prune {
        runs: u64,
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        before: Timestamp,
    },
}

impl std::fmt::Display for Operated {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let counted = |runs: &u64| format!("{runs} {}", if *runs == 1 { "run" } else { "runs" });
        write!(f, "{} ", self.by)?;
        match &self.operation {
            Operation::Pause => write!(f, "paused the agent"),
            Operation::Resume => write!(f, "resumed the agent"),
            Operation::Deploy { component } => write!(f, "deployed the component {component:.12}"),
            Operation::Rollback { component: Some(hash) } => {
                write!(f, "rolled back to the component {hash:.12}")
            }
            Operation::Rollback { component: None } => {
                write!(f, "rolled back to the manifest's component")
            }
            Operation::Erase { runs } => write!(f, "erased {}", counted(runs)),
            Operation::Prune { runs, before } => {
                write!(f, "pruned {} from before {before:.0}", counted(runs))
            }
        }?;
        self.note.iter().try_for_each(|note| write!(f, ": {note}"))
    }
}

/// `policy` is the hash of the manifest that the operator used.
pub fn record_operation(tx: &mut Transaction<'_>, policy: &str, operated: Operated) -> Result<()> {
    let started = Started {
        agent: None,
        caller: serde_json::json!({}),
        now: tx.now(),
        policy: policy.to_owned(),
        name: tx.tenant.agent.to_string(),
        started_by: Some(operated.by.clone()),
        key: None,
        session: None,
    };
    let events = [Event::Start(started), Event::Operation(operated), Event::End(Ended::ok(None))];
    append(tx, &new_run_id()?, &events.map(Entry::new))
}
