//! What came of a run.

use std::collections::BTreeMap;

use proviso_policy::value::to_json_text;
use proviso_policy::{Outcome, Proposal, Proposed};
use proviso_sandbox::Ending;
use proviso_store::ledger::{Ended, RunRecord, Status, Usage};
use serde::Serialize;

/// What came of a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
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
    /// What the agent used. There is none for a run with no agent, or one that was cut off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// Whether this is the result of an earlier run with the same key, as it stands now.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(feature = "server", schema(required = false))]
    pub repeated: bool,
    /// Why the host stopped it, if it did, so that a repeat under the same key may get further.
    #[serde(skip)]
    #[cfg_attr(not(feature = "server"), allow(dead_code))]
    pub(crate) cut_short: Option<crate::ErrorKind>,
}

impl Run {
    pub(super) fn new(
        id: &str,
        Ended { status, output, error, usage }: Ended,
        proposals: Vec<Proposal>,
    ) -> Self {
        let id = id.to_owned();
        Self { id, status, output, error, proposals, usage, repeated: false, cut_short: None }
    }

    /// With each proposal as it stands now.
    pub(crate) fn recorded(id: &str, record: RunRecord) -> Self {
        let ended = record.ended.unwrap_or_else(|| {
            let why = "the run has no end in the ledger: it was cut off, or is still going";
            Ended::failure(Status::Interrupted, why.to_owned())
        });
        Self::new(id, ended, record.proposals.into_values().collect())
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

pub(crate) fn ended(ending: Ending) -> Ended {
    match ending {
        Ending::Output(output) => Ended::ok(Some(output)),
        Ending::Error(error) => Ended::failure(Status::Error, error),
        Ending::Trap(error) => Ended::failure(Status::Trap, error),
        Ending::Limit(error) => Ended::failure(Status::Limit, error),
    }
}
