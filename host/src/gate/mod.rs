//! The gate: the one road from a proposal to an effect.

mod admit;
mod approve;
mod budgets;
mod deliver;
mod facts;
pub(crate) mod holds;
mod judge;
mod parcel;
mod perform;
mod proposal;
mod review;
mod stake;

use std::sync::Arc;

use jiff::Timestamp;
use proviso_policy::value::{Text, Value, time};
use proviso_policy::{Context, Policy};
use proviso_store::{Reader, StoreError, Writer};

pub(crate) use admit::Proposed;
pub(crate) use deliver::Undelivered;
pub(crate) use facts::{gather, select};
pub use holds::{Approver, Hold};
pub(crate) use judge::Grounds;
pub(crate) use parcel::Sent;
pub(crate) use proposal::Told;
pub use proposal::{First, Outcome, Proposal, Stage};
pub(crate) use review::{Answer, Review, Reviewers};

use self::judge::{Case, Judged};
use self::stake::Staged;
use crate::http::Services;
use crate::ledger::{self, Data, Entry, Journal};

pub(crate) struct Gate {
    pub policy: Arc<Policy>,
    /// The policy's text, hashed once for all the entries that record it.
    pub policy_text: Data,
    pub services: Arc<Services>,
    /// Before the writer, so that the writer closes last: only it can fold SQLite's log away.
    pub reader: Reader,
    /// A host that was opened for dry runs has none.
    pub writer: Option<Writer>,
}

/// Why a person's decision could not be acted on.
#[derive(Debug, thiserror::Error)]
pub(crate) enum GateError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Service(String),
}

/// What the host vouches for during one run.
#[derive(Clone)]
pub(crate) struct Identity {
    pub run: Text,
    pub caller: Value,
    /// A time that stands in for the clock.
    pub fixed_now: Option<Timestamp>,
    /// Who may not approve what it proposes, besides the caller.
    pub started_by: Option<Text>,
}

impl Identity {
    pub fn now(&self) -> Timestamp {
        self.fixed_now.unwrap_or_else(time::now)
    }

    pub fn context_at(&self, now: Timestamp, proposal: Option<&str>) -> Context {
        let (caller, run) = (self.caller.clone(), self.run.clone());
        Context { caller, now, run, proposal: proposal.map(Into::into) }
    }
}

/// The gate's record of one run.
pub(crate) struct Docket {
    pub identity: Identity,
    pub journal: Journal,
    pub proposals: Vec<Proposal>,
    /// With none, a proposal that needs a review does not pass.
    pub reviewers: Option<Arc<dyn Reviewers>>,
    staged: Arc<Staged>,
}

impl Docket {
    pub fn new(identity: Identity, journal: Journal) -> Self {
        Self { identity, journal, proposals: Vec::new(), reviewers: None, staged: Arc::default() }
    }
}

impl Gate {
    /// Decides one proposal, performs it if it passes, and adds it to the docket. An error means
    /// that the database is unusable, and the run must stop.
    pub async fn submit(&self, docket: &mut Docket, proposed: &Proposed) -> Result<(), GateError> {
        let number = docket.proposals.len() + 1;
        let mut proposal =
            Proposal::undecided(format!("{}.{number}", docket.identity.run), proposed);
        let (action, args) = match admit::admit(&self.policy, proposed, number) {
            Ok(admitted) => admitted,
            Err((stage, reason)) => {
                proposal.reject(stage, reason);
                docket.journal.push(proposal.entry().with(Data::new(&proposed.as_sent())));
                docket.proposals.push(proposal);
                return Ok(docket.journal.flush().await?);
            }
        };
        proposal.args = args.to_json();
        let case = self.case(docket, action, args, proposal.clone());
        let mut result = Ok(());
        match self.decide(docket, case).await {
            Ok(Judged::Decided(decided, stake)) => {
                proposal = decided;
                if proposal.outcome == Outcome::Staged {
                    Arc::make_mut(&mut docket.staged).add(&proposal.id, stake);
                }
            }
            Ok(_) => {}
            // If it was committed, so was its entry. A second one could contradict that.
            Err(error @ GateError::Store(StoreError::InDoubt(_))) => {
                proposal.set(Outcome::Pending, Some(format!("in-doubt: {error}")));
                result = Err(error);
            }
            Err(error) => {
                proposal.fail(format!("nothing was done: {error}"));
                docket.journal.push(proposal.entry());
                result = Err(error);
            }
        }
        if proposal.outcome == Outcome::Pending && result.is_ok() {
            match self.deliver(&mut docket.journal, &proposal.id).await {
                Ok(delivered) => proposal = delivered.unwrap_or(proposal),
                Err(error) => result = Err(error.into()),
            }
            docket.journal.push(Entry::new(&Told(proposal.clone())).about(&proposal.id));
        }
        docket.proposals.push(proposal);
        result
    }

    fn case(&self, docket: &Docket, name: Text, args: Value, proposal: Proposal) -> Case {
        let action = &self.policy.actions[&name];
        let calls = action.calls.iter().filter(|_| !docket.journal.is_dry());
        Case {
            policy: self.policy.clone(),
            identity: docket.identity.clone(),
            now: docket.identity.now(),
            bodies: Default::default(),
            reviews: action.review.is_empty().then(Vec::new),
            staged: docket.staged.clone(),
            approval: None,
            cannot: calls
                .filter_map(|call| self.services.ready(&call.request.service).err())
                .next(),
            action: name,
            args,
            proposal,
        }
    }

    /// Slow work is done first, on looks at the case that can only read. Then one transaction
    /// reads the facts again, decides again, acts and records. A dry run stops before that.
    async fn decide(&self, docket: &mut Docket, mut case: Case) -> Result<Judged, GateError> {
        let is_dry = docket.journal.is_dry();
        let mut looking = is_dry || self.policy.actions[&case.action].is_slow();
        loop {
            let copy = case.clone();
            let judged = if looking {
                let look = self.reader.read(move |connection| copy.judge(connection, true));
                look.await.map(|(judged, entries)| {
                    entries
                        .into_iter()
                        .filter(|_| is_dry)
                        .for_each(|entry| docket.journal.push(entry));
                    judged
                })
            } else {
                docket.journal.commit(move |connection| copy.judge(connection, false)).await
            };
            match judged {
                Ok(Judged::NeedsBodies(requests)) => {
                    case.bodies.fetch(&self.services, requests).await;
                    if let (Some(why), Some(_)) = (case.bodies.failure(), &case.approval) {
                        return Err(GateError::Service(format!(
                            "{} is still held: {why}",
                            case.proposal.id
                        )));
                    }
                }
                Ok(Judged::NeedsReview(passed)) => {
                    let Some(reviewers) = docket.reviewers.clone() else {
                        return Ok(Judged::NeedsReview(passed));
                    };
                    let names = &self.policy.actions[&case.action].review;
                    case.reviews =
                        Some(review::ask_each(&*reviewers, names, docket, &passed).await);
                }
                Ok(_) if looking && !is_dry => looking = false,
                // The effects took their ledger entry down with them. Record that they cannot be made.
                Err(StoreError::Aborted(why)) if case.cannot.is_none() => {
                    case.cannot = Some(format!("the database refused the effects: {why}"));
                }
                done => return Ok(done?),
            }
        }
    }

    /// For adding to the run of an earlier proposal.
    pub fn journal(&self, id: &str) -> Journal {
        Journal::new(ledger::run_of(id).into(), self.writer.clone())
    }

    pub fn writer(&self) -> Result<&Writer, GateError> {
        let why = "this host was opened for dry runs, and cannot write";
        self.writer.as_ref().ok_or_else(|| GateError::Forbidden(why.to_owned()))
    }
}
