//! An entry of the ledger, as the rest of Proviso makes and reads it.

use std::sync::Arc;

use proviso_policy::Proposal;
use proviso_policy::history::Notes;

use super::Event;

#[derive(Clone, Debug)]
pub struct Entry {
    pub event: Event,
    /// The proposal that it is about.
    pub subject: Option<String>,
    /// JSON that may be large: a policy, the answer to a read, or a proposal's facts.
    pub data: Option<String>,
    /// The hash of the proposal's row among the holds or in the outbox, as this leaves it.
    pub(super) state: Option<String>,
    /// For rules on history. They are kept beside the ledger.
    pub(super) notes: Option<Notes>,
}

impl Entry {
    pub fn new(event: Event) -> Self {
        Self { event, subject: None, data: None, state: None, notes: None }
    }

    /// How a proposal stands.
    pub fn of(proposal: impl Into<Arc<Proposal>>) -> Self {
        let proposal = proposal.into();
        Self { subject: Some(proposal.id.clone()), ..Self::new(Event::Proposal(proposal)) }
    }

    pub fn about(self, subject: &str) -> Self {
        Self { subject: Some(subject.to_owned()), ..self }
    }

    pub fn with(self, data: impl Into<Option<String>>) -> Self {
        Self { data: data.into(), ..self }
    }

    pub fn noting(self, notes: Option<Notes>) -> Self {
        Self { notes, ..self }
    }

    pub fn with_state(self, digest: impl Into<Option<String>>) -> Self {
        Self { state: digest.into(), ..self }
    }
}
