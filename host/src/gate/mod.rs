//! The gate: the one road from a proposal to an effect.

mod admit;
mod budgets;
mod judge;
mod perform;
mod proposal;

use std::sync::Arc;

use jiff::Timestamp;

pub(crate) use admit::Proposed;
pub(crate) use judge::{gather, select};
pub use proposal::{Outcome, Proposal, Stage};

use self::judge::Case;
use crate::ledger::{Data, Entry, Journal};
use crate::policy::{Context, Policy};
use crate::store::{StoreError, Writer};
use crate::value::{Text, Value, time};

pub(crate) struct Gate {
    pub policy: Arc<Policy>,
    pub writer: Writer,
}

/// What the host vouches for during one run.
#[derive(Clone)]
pub(crate) struct Identity {
    pub run: Text,
    pub caller: Value,
    /// A time that stands in for the clock.
    pub fixed_now: Option<Timestamp>,
}

impl Identity {
    pub fn context(&self, proposal: Option<&str>) -> Context {
        let now = self.fixed_now.unwrap_or_else(time::now);
        Context {
            caller: self.caller.clone(),
            now,
            run: self.run.clone(),
            proposal: proposal.map(Into::into),
        }
    }
}

/// The gate's record of one run.
pub(crate) struct Docket {
    pub identity: Identity,
    pub journal: Journal,
    pub proposals: Vec<Proposal>,
}

impl Gate {
    /// Decides one proposal, performs it if it passes, and adds it to the docket. An error means
    /// that the database is unusable: the proposal has then `failed`, and the run must stop.
    pub async fn submit(&self, docket: &mut Docket, proposed: &Proposed) -> Result<(), StoreError> {
        let number = docket.proposals.len() + 1;
        let mut proposal =
            Proposal::undecided(format!("{}.{number}", docket.identity.run), proposed);
        let (action, args) = match admit::admit(&self.policy, proposed, number) {
            Ok(admitted) => admitted,
            Err((stage, reason)) => {
                proposal.reject(stage, reason);
                docket.journal.push(proposal.entry().with(Data::new(&proposed.as_sent())));
                docket.proposals.push(proposal);
                return docket.journal.flush(&self.writer).await;
            }
        };
        proposal.args = args.to_json();
        let case = Case {
            policy: self.policy.clone(),
            identity: docket.identity.clone(),
            action,
            args,
            proposal,
            aborted: None,
        };

        let mut decided = self.try_case(&mut docket.journal, case.clone()).await;
        if let Err(StoreError::Aborted(why)) = decided {
            // The effects took their ledger entry down with them. Record that they cannot be made.
            decided = self
                .try_case(&mut docket.journal, Case { aborted: Some(why), ..case.clone() })
                .await;
        }
        let mut proposal = case.proposal;
        match &decided {
            Ok(decided) => proposal = decided.clone(),
            Err(error) => {
                proposal.fail(format!("nothing was done: {error}"));
                docket.journal.push(proposal.entry());
            }
        }
        docket.proposals.push(proposal);
        decided.map(drop)
    }

    /// Facts, decision, effects and ledger entry, in one transaction.
    async fn try_case(&self, journal: &mut Journal, case: Case) -> Result<Proposal, StoreError> {
        journal
            .commit(&self.writer, move |connection| {
                let (proposal, evidence) = case.judge(connection)?;
                let entry: Entry = proposal.entry().with(Data::new(&evidence));
                Ok((proposal, vec![entry]))
            })
            .await
    }
}
