//! Who has to say yes to a held proposal, and who has.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Someone whom a held proposal waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Party {
    /// Whom it was proposed for. They confirm or decline.
    Caller,
    /// Someone else. They approve or deny.
    Approver,
}

/// One yes to a held proposal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Consent {
    /// In which role it was given.
    pub party: Party,
    /// The approver, or whoever vouched for the caller.
    pub by: String,
    /// The action's `approver_group`, to which they belonged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
}

/// Who has to approve an action that is held.
#[derive(Clone, Debug)]
pub struct Approvers {
    /// How many different people.
    pub count: usize,
    /// The group to which each has to belong.
    pub group: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Consents {
    /// Whom the hold was waiting for.
    pub needed: Vec<Party>,
    /// With the one that is being given now.
    pub given: Vec<Consent>,
}

#[doc(hidden)]
impl Consent {
    pub fn new(party: Party, by: String, group: Option<String>) -> Self {
        Self { party, by, group }
    }
}

/// The same for each spelling of a name.
pub fn person(name: &str) -> String {
    name.trim().to_lowercase()
}

/// How many different people have approved.
fn approvals<'a>(given: impl IntoIterator<Item = &'a Consent>) -> usize {
    let approvals = given.into_iter().filter(|consent| consent.party == Party::Approver);
    BTreeSet::from_iter(approvals.map(|consent| person(&consent.by))).len()
}

impl Consents {
    /// What an approval was before a hold could wait for anyone else.
    pub fn of_one_approver() -> Self {
        Self {
            needed: vec![Party::Approver],
            given: vec![Consent::new(Party::Approver, String::new(), None)],
        }
    }

    /// How many more have to approve: as many as the hold asked for, and as `now` asks for.
    pub(crate) fn approvals_lacking(&self, now: Option<&Approvers>) -> usize {
        let earlier = self.given.split_last().map_or(0, |(_, earlier)| approvals(earlier));
        let needed = self.needed.iter().filter(|party| **party == Party::Approver).count();
        let by_the_hold = (earlier + needed).saturating_sub(approvals(&self.given));
        let by_the_policy = now.map_or(0, |Approvers { count, group }| {
            let members =
                self.given.iter().filter(|consent| group.is_none() || consent.group == *group);
            count.saturating_sub(approvals(members))
        });
        by_the_hold.max(by_the_policy)
    }

    pub(crate) fn has(&self, party: Party) -> bool {
        self.given.iter().any(|consent| consent.party == party)
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
