//! Budgets and `once_per` keys, kept in memory as the store keeps them in its tables.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};

use jiff::Timestamp;

use crate::value::{Decimal, Text};
use crate::{Claim, Outcome, Proposal, Reservation, Window};

/// How many entries there are between two searches for budgets that have emptied.
const SWEEP_EVERY: usize = 16_384;

#[derive(Default)]
pub(super) struct Books {
    rolling: HashMap<String, Shares>,
    of_runs: HashMap<Text, HashMap<String, Shares>>,
    /// A hash of each key, since there may be millions.
    once: HashSet<u64>,
    hasher: RandomState,
    /// What the proposals that still wait have reserved, and how they stand.
    open: HashMap<String, (Reservation, Outcome)>,
    entries: usize,
}

struct Shares {
    /// With those that are only reserved.
    total: Decimal,
    /// When each leaves the window.
    leaving: VecDeque<(Timestamp, Decimal)>,
}

impl Shares {
    fn add(&mut self, amount: Decimal) {
        self.total = self.total.plus(amount).unwrap_or(self.total);
    }

    fn advance(&mut self, now: Timestamp) {
        while let Some((_, amount)) = self.leaving.pop_front_if(|(leaves, _)| *leaves <= now) {
            self.add(amount.negated());
        }
    }
}

impl Books {
    pub fn used(&mut self, run: &Text, claim: &Claim, now: Timestamp) -> Decimal {
        let shares = self.shares(run, claim);
        shares.advance(now);
        shares.total
    }

    pub fn has(&self, key: &str) -> bool {
        self.once.contains(&self.hasher.hash_one(key))
    }

    /// Takes the reservation, if a proposal with this outcome has one.
    pub fn enter(
        &mut self,
        run: &Text,
        id: &str,
        reservation: Reservation,
        outcome: Outcome,
        now: Timestamp,
    ) {
        self.entries += 1;
        if self.entries.is_multiple_of(SWEEP_EVERY) {
            self.rolling.values_mut().for_each(|shares| shares.advance(now));
            self.rolling.retain(|_, shares| shares.total != Decimal::ZERO);
        }
        if !matches!(outcome, Outcome::Applied | Outcome::Held | Outcome::Pending) {
            return;
        }
        reservation.claims.iter().for_each(|claim| self.shares(run, claim).add(claim.amount));
        self.once.extend(reservation.once.as_deref().map(|key| self.hasher.hash_one(key)));
        match outcome {
            Outcome::Applied => self.confirm(run, &reservation, now),
            _ => drop(self.open.insert(id.to_owned(), (reservation, outcome))),
        }
    }

    /// `frees` is whether a request that fails gives the reservation back.
    pub fn settle(&mut self, run: &Text, proposal: &Proposal, frees: bool, at: Timestamp) {
        let Some((reservation, before)) = self.open.remove(&proposal.id) else { return };
        match proposal.outcome {
            Outcome::Held | Outcome::Pending => {
                self.open.insert(proposal.id.clone(), (reservation, proposal.outcome));
            }
            Outcome::Applied => self.confirm(run, &reservation, at),
            Outcome::Failed if before == Outcome::Pending && !frees => {
                self.confirm(run, &reservation, at)
            }
            _ => {
                reservation
                    .claims
                    .iter()
                    .for_each(|claim| self.shares(run, claim).add(claim.amount.negated()));
                if let Some(key) = reservation.once.as_deref() {
                    self.once.remove(&self.hasher.hash_one(key));
                }
            }
        }
    }

    pub fn forget_run(&mut self, run: &str) {
        self.of_runs.remove(run);
    }

    fn confirm(&mut self, run: &Text, reservation: &Reservation, now: Timestamp) {
        for claim in &reservation.claims {
            if let Window::Rolling(length) = claim.window {
                let leaves = now.checked_add(length).unwrap_or(Timestamp::MAX);
                self.shares(run, claim).leaving.push_back((leaves, claim.amount));
            }
        }
    }

    fn shares(&mut self, run: &Text, claim: &Claim) -> &mut Shares {
        let budgets = match claim.window {
            Window::Run => self.of_runs.entry(run.clone()).or_default(),
            Window::Rolling(_) => &mut self.rolling,
        };
        budgets
            .entry(claim.key.clone())
            .or_insert(Shares { total: Decimal::ZERO, leaving: VecDeque::new() })
    }
}
