//! What a dry run's earlier proposals would have reserved. It is in no table.

use std::collections::HashMap;

use proviso_policy::value::Decimal;
use proviso_policy::{Earlier, First, Outcome, Reservation, Usage};
use proviso_store::{Result, damaged};

#[derive(Clone, Default)]
pub(crate) struct Staged {
    used: HashMap<String, Decimal>,
    /// The proposal that has each key.
    once: HashMap<String, String>,
}

impl Staged {
    pub fn add(&mut self, proposal: &str, reservation: Reservation) {
        for claim in reservation.claims {
            let used = self.used.entry(claim.key).or_insert(Decimal::ZERO);
            // It passed, so the sum is at most the budget's maximum.
            *used = used.plus(claim.amount).unwrap_or(*used);
        }
        self.once.extend(reservation.once.map(|key| (key, proposal.to_owned())));
    }

    /// Adds it to what is stored.
    pub fn over(&self, mut usage: Usage) -> Result<Usage> {
        for (key, used) in &mut usage.used {
            *used =
                self.used.get(key).map_or(Ok(*used), |more| used.plus(*more)).map_err(damaged)?;
        }
        for (key, earlier) in &mut usage.once {
            if let Some(id) = self.once.get(key) {
                *earlier = Some(Earlier {
                    first: First::new(Some(id.clone()), Outcome::Staged),
                    result: None,
                });
            }
        }
        Ok(usage)
    }
}
