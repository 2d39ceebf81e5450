//! What the gate knows of one run.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use proviso_policy::value::{Text, Value};
use proviso_policy::{Context, Proposal, Review};
use proviso_store::Clock;
use proviso_store::ledger::Journal;

use crate::staged::Staged;

/// What the host vouches for during one run.
#[derive(Clone)]
pub struct Identity {
    pub run: Text,
    pub caller: Value,
    /// A time that stands in for the clock.
    pub fixed_now: Option<Timestamp>,
    /// Who may not approve what it proposes, besides the caller.
    pub started_by: Option<Text>,
}

impl Identity {
    pub fn now(&self, clock: &dyn Clock) -> Timestamp {
        self.fixed_now.unwrap_or_else(|| clock.now())
    }

    pub fn context(&self, now: Timestamp, proposal: Option<&str>) -> Context {
        let (caller, run) = (self.caller.clone(), self.run.clone());
        Context { caller, now, run, proposal: proposal.map(Into::into) }
    }
}

pub struct Docket {
    pub identity: Identity,
    pub journal: Journal,
    pub proposals: Vec<Proposal>,
    /// With none, a proposal that needs a review does not pass.
    pub reviewers: Option<Arc<dyn Reviewers>>,
    /// When the agent's time is up. With none, each proposal has `limits.time` for its HTTP facts.
    pub deadline: Option<Timestamp>,
    pub(crate) staged: Arc<Staged>,
}

impl Docket {
    pub fn new(identity: Identity, journal: Journal) -> Self {
        Self {
            identity,
            journal,
            proposals: Vec::new(),
            reviewers: None,
            deadline: None,
            staged: Arc::default(),
        }
    }
}

#[async_trait]
pub trait Reviewers: Send + Sync {
    /// A reviewer that does not answer has to come back as a rejection.
    async fn ask(&self, reviewer: &Text, docket: &mut Docket, proposal: &Proposal) -> Review;
}
