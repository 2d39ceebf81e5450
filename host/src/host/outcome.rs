//! What came of a run.

use std::collections::BTreeMap;
use std::fmt;

use proviso_policy::value::to_json_text;
use proviso_sandbox::Ending;
use serde::{Deserialize, Serialize};

use super::events::Ended;
use crate::gate::{Outcome, Proposal, Proposed};

/// What came of a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// Its id in the ledger.
    #[serde(rename = "run")]
    pub id: String,
    /// How it ended. Whatever the status, what was applied stays applied.
    pub status: Status,
    /// What the agent answered. This is the agent's word: `proposals` is what happened.
    pub output: Option<String>,
    /// Why the status is not [`Status::Ok`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Every proposal, in order.
    pub proposals: Vec<Proposal>,
    /// Whether this is the result of an earlier run with the same key, as it stands now.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
    /// Whether it was the host that failed, so that a repeat under the same key may get further.
    #[serde(skip)]
    #[cfg_attr(not(feature = "server"), allow(dead_code))]
    pub(crate) cut_short: bool,
}

impl Run {
    pub(super) fn new(
        id: &str,
        Ended { status, output, error }: Ended,
        proposals: Vec<Proposal>,
    ) -> Self {
        let id = id.to_owned();
        Self { id, status, output, error, proposals, repeated: false, cut_short: false }
    }

    pub(crate) fn outcomes(&self) -> BTreeMap<Outcome, usize> {
        let mut counts = BTreeMap::new();
        self.proposals
            .iter()
            .for_each(|proposal| *counts.entry(proposal.outcome).or_default() += 1);
        counts
    }

    /// The staged proposals, as JSON Lines for [`Host::apply`](super::Host::apply).
    pub fn staged(&self) -> String {
        let staged = self.proposals.iter().filter(|proposal| proposal.outcome == Outcome::Staged);
        let lines = staged.map(|Proposal { action, args, .. }| {
            format!(
                "{{\"format\":{},\"action\":{},\"args\":{args}}}\n",
                Proposed::FORMAT,
                to_json_text(action)
            )
        });
        lines.collect()
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// It ran to its end, whatever the gate said.
    Ok,
    /// The agent returned an error, or the database failed.
    Error,
    /// The agent crashed.
    Trap,
    /// The agent went past a limit.
    Limit,
    /// The host stopped before the run ended.
    Interrupted,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl From<Ending> for Ended {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Output(output) => {
                Self { status: Status::Ok, output: Some(output), error: None }
            }
            Ending::Error(error) => Self::failure(Status::Error, error),
            Ending::Trap(error) => Self::failure(Status::Trap, error),
            Ending::Limit(error) => Self::failure(Status::Limit, error),
        }
    }
}
