//! The person who decides a hold, or settles a request.

use jiff::Timestamp;
use proviso_policy::{Party, Policy};
use proviso_store::ledger::{Decided, Entry, Event, Ruling};

/// The person who decides. You vouch for them: Proviso authenticates nobody.
#[derive(Clone, Debug)]
#[must_use]
pub struct Approver {
    pub(crate) name: String,
    pub(crate) note: Option<String>,
    pub(crate) now: Option<Timestamp>,
    pub(crate) party: Party,
}

impl Approver {
    /// The name goes in the ledger. It may not be a value of the hold's caller.
    pub fn new(name: impl Into<String>) -> Self {
        Self::with(name, None, None)
    }

    /// Adds a note for the ledger. The agent does not see it.
    pub fn note(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }

    /// With a time that stands in for the clock.
    #[doc(hidden)]
    pub fn with(name: impl Into<String>, note: Option<String>, now: Option<Timestamp>) -> Self {
        Self { name: name.into(), note, now, party: Party::Approver }
    }

    pub(crate) fn yes(&self, policy: &Policy, proposal: &str) -> Entry {
        let ruling = if self.party == Party::Caller { Ruling::Confirmed } else { Ruling::Approved };
        self.entry(ruling, policy, proposal)
    }

    pub(crate) fn entry(&self, decision: Ruling, policy: &Policy, proposal: &str) -> Entry {
        let (by, note, policy) = (Some(self.name.clone()), self.note.clone(), policy.hash.clone());
        Entry::new(Event::Decision(Decided { decision, by, note, policy })).about(proposal)
    }
}
