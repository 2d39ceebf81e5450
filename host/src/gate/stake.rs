//! What a proposal takes so that no other can: its shares of budgets, and its `once_per` key.

use std::collections::HashMap;

use jiff::Timestamp;
use proviso_policy::Claim;
use proviso_policy::value::{Decimal, Value, sha256};
use proviso_store::{Arg, Connection, Result, damaged};
use serde::{Deserialize, Serialize};

use super::{First, Outcome, Proposal, budgets};
use crate::ledger::{self, Event};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Stake {
    pub claims: Vec<Claim>,
    pub once: Option<String>,
}

impl Stake {
    /// A stake that is not settled stays taken until it is confirmed or released.
    pub fn take(
        &self,
        connection: &mut dyn Connection,
        proposal: &str,
        caller: &Value,
        now: Timestamp,
        is_settled: bool,
    ) -> Result<()> {
        for claim in &self.claims {
            budgets::spend(connection, claim, proposal, now, is_settled)?;
        }
        if let Some(key) = &self.once {
            connection.own(
                "INSERT INTO proviso_once (key, proposal, caller) VALUES (?1, ?2, ?3)",
                &[Arg::Text(key), Arg::Text(proposal), Arg::Text(&sha256(caller.key()))],
            )?;
        }
        Ok(())
    }

    /// Starts the windows of its shares.
    pub fn confirm(
        &self,
        connection: &mut dyn Connection,
        proposal: &str,
        now: Timestamp,
    ) -> Result<()> {
        self.claims.iter().try_for_each(|claim| {
            budgets::release(connection, claim, proposal)?;
            let claim = Claim { used: budgets::used(connection, claim, now)?, ..claim.clone() };
            budgets::spend(connection, &claim, proposal, now, true)
        })
    }

    pub fn release(&self, connection: &mut dyn Connection, proposal: &str) -> Result<()> {
        self.claims.iter().try_for_each(|claim| budgets::release(connection, claim, proposal))?;
        self.once.iter().try_for_each(|key| {
            connection.own("DELETE FROM proviso_once WHERE key = ?1", &[Arg::Text(key)]).map(drop)
        })
    }
}

/// The stakes of a dry run's earlier proposals, which are in no table.
#[derive(Clone, Default)]
pub(crate) struct Staged {
    used: HashMap<String, Decimal>,
    once: HashMap<String, String>,
}

impl Staged {
    pub(super) fn add(&mut self, proposal: &str, stake: Stake) {
        for claim in stake.claims {
            let used = self.used.entry(claim.key).or_insert(Decimal::ZERO);
            // It passed, so the sum is at most the budget's maximum.
            *used = used.plus(claim.amount).unwrap_or(*used);
        }
        self.once.extend(stake.once.map(|key| (key, proposal.to_owned())));
    }

    /// How much of a budget is taken, by anyone.
    pub(super) fn used(
        &self,
        connection: &mut dyn Connection,
        claim: &Claim,
        now: Timestamp,
    ) -> Result<Decimal> {
        let stored = match connection.has_tables()? {
            true => budgets::used(connection, claim, now)?,
            false => Decimal::ZERO,
        };
        stored.plus(self.used.get(&claim.key).copied().unwrap_or(Decimal::ZERO)).map_err(damaged)
    }

    /// The proposal that has a `once_per` key, and its result. Of another caller's proposal, only
    /// the outcome is told.
    pub(super) fn first(
        &self,
        connection: &mut dyn Connection,
        key: &str,
        caller: &Value,
    ) -> Result<Option<(First, Option<serde_json::Value>)>> {
        if let Some(id) = self.once.get(key) {
            return Ok(Some((First { id: Some(id.clone()), outcome: Outcome::Staged }, None)));
        } else if !connection.has_tables()? {
            return Ok(None);
        }
        let find = "SELECT proposal, caller FROM proviso_once WHERE key = ?1";
        let Some(row) = connection.own(find, &[Arg::Text(key)])?.pop() else { return Ok(None) };
        let id = row.text(0);
        let first = Proposal::latest(connection, &id)?;
        let first =
            first.ok_or_else(|| damaged(format_args!("proposal {id} is not in the ledger")))?;
        let is_own = row.text(1) == sha256(caller.key());
        let told = First { id: is_own.then_some(id), outcome: first.outcome };
        Ok(Some((told, first.result.filter(|_| is_own))))
    }
}

impl Proposal {
    /// How the proposal with this id stands now.
    pub(crate) fn latest(connection: &mut dyn Connection, id: &str) -> Result<Option<Self>> {
        let entry = ledger::latest(connection, ledger::run_of(id), Self::KIND, Some(id))?;
        entry.map_or(Ok(None), |entry| entry.event())
    }
}
