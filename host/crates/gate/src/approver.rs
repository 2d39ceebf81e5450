//! The person who decides a hold, or settles a request.

use jiff::Timestamp;
use proviso_policy::{Consent, Party, Policy, Proposal, person};
use proviso_store::holds::Hold;
use proviso_store::ledger::{Decided, Entry, Event, Ruling};

/// The person who decides. You vouch for them: Proviso authenticates nobody.
#[derive(Clone, Debug)]
#[must_use]
pub struct Approver {
    pub(crate) name: String,
    pub(crate) note: Option<String>,
    pub(crate) now: Option<Timestamp>,
    pub(crate) party: Party,
    pub(crate) groups: Vec<String>,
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

    /// Says that they belong to this group, for an action's `approver_group`. Repeat it for each.
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.groups.push(group.into());
        self
    }

    /// With a time that stands in for the clock.
    #[doc(hidden)]
    pub fn with(name: impl Into<String>, note: Option<String>, now: Option<Timestamp>) -> Self {
        Self { name: name.into(), note, now, party: Party::Approver, groups: Vec::new() }
    }

    pub(crate) fn consent(&self, policy: &Policy, action: &str) -> Consent {
        let group = policy.actions.get(action).and_then(|action| action.approvers.group.clone());
        Consent::new(
            self.party,
            self.name.clone(),
            group.filter(|group| self.groups.contains(group)),
        )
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

/// Why their yes would not count.
pub fn cannot_approve(approver: &Approver, policy: &Policy, hold: &Hold) -> Option<String> {
    let (name, Proposal { id, action, .. }) = (&approver.name, &hold.proposal);
    let own = approver.consent(policy, action);
    let is_theirs = |given: &Consent| {
        (given.party, &given.group) == (own.party, &own.group) && person(&given.by) == person(name)
    };
    match policy.actions.get(&**action).and_then(|action| action.approvers.group.as_ref()) {
        Some(group) if own.group.is_none() => Some(format!(
            "{id} needs an approver of the group `{group}`, and `{name}` is not in it. Groups come from `--group`, or from signing in"
        )),
        _ => hold
            .consents
            .iter()
            .any(is_theirs)
            .then(|| format!("`{name}` has approved {id} already, so someone else has to")),
    }
}

/// Whether they are its caller, or started its run.
pub fn asked_for(approver: &Approver, hold: &Hold) -> bool {
    let fields = hold.caller.as_object().into_iter().flat_map(|fields| fields.values());
    let fields =
        fields.map(|field| field.as_str().map_or_else(|| field.to_string(), str::to_owned));
    fields.chain(hold.started_by.clone()).any(|party| person(&party) == person(&approver.name))
}
