//! Who has to say yes to a held proposal, and who has.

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
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Consents {
    /// Whom the hold was waiting for.
    pub needed: Vec<Party>,
    /// With the one that is being given now.
    pub given: Vec<Consent>,
}

impl Consent {
    #[doc(hidden)]
    pub fn new(party: Party, by: String) -> Self {
        Self { party, by }
    }
}

impl Consents {
    /// What an approval was before a hold could wait for anyone else.
    pub fn of_one_approver() -> Self {
        Self {
            needed: vec![Party::Approver],
            given: vec![Consent::new(Party::Approver, String::new())],
        }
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
