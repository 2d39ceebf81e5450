//! A person's decision on a hold.

use jiff::Timestamp;
use proviso_policy::value::{clip, time};
use proviso_store::StoreError;

use super::holds::{self, Approval, Approver, Hold};
use super::judge::Judged;
use super::{Docket, Gate, GateError, Identity, Outcome, Proposal, Proposed, Stage, admit};
use crate::ledger;

impl Gate {
    /// Decides the proposal again, on today's facts and under today's policy. Whatever might pass
    /// later, such as a service being down, is an error and leaves it held.
    pub async fn approve(&self, id: &str, approver: Approver) -> Result<Proposal, GateError> {
        let (hold, now) = self.open_hold(id, &approver).await?;
        let proposed = Proposed::new(hold.proposal.action.clone(), hold.proposal.args.to_string());
        let caller = self.policy.caller.read("caller", &hold.caller.to_string());
        let admitted = admit::admit(&self.policy, &proposed, 0).map_err(|(_, why)| why);
        let (caller, (action, args)) = match caller.and_then(|caller| Ok((caller, admitted?))) {
            Ok(found) => found,
            Err(why) => {
                return self
                    .refuse(
                        id,
                        now,
                        &approver,
                        "approved",
                        format!("the policy has changed: {why}"),
                    )
                    .await;
            }
        };
        let run = ledger::run_of(id).into();
        let identity = Identity { run, caller, fixed_now: approver.now, started_by: None };
        let mut docket = Docket::new(identity, self.journal(id));
        let mut case = self.case(&docket, action, args, hold.proposal.clone());
        if let Some(why) = case.cannot {
            return Err(GateError::Service(format!("{id} is still held: {why}")));
        }
        // A person outranks the reviewers, which saw it before it was held.
        case.reviews = Some(Vec::new());
        case.approval = Some(Approval { hold, approver, policy_text: self.policy_text.clone() });
        match self.decide(&mut docket, case).await? {
            Judged::Decided(pending, _) if pending.outcome == Outcome::Pending => {
                Ok(self.deliver(&mut docket.journal, id).await?.unwrap_or(pending))
            }
            Judged::Decided(proposal, _) => Ok(proposal),
            Judged::NeedsBodies(_) | Judged::NeedsReview(_) | Judged::Gone => {
                Err(self.not_held(id).await?)
            }
        }
    }

    pub async fn deny(&self, id: &str, approver: Approver) -> Result<Proposal, GateError> {
        let (_, now) = self.open_hold(id, &approver).await?;
        self.refuse(id, now, &approver, "denied", "an approver denied it".to_owned()).await
    }

    /// Rejects the holds that have run out, which frees what they had reserved.
    pub async fn expire(&self, now: Timestamp) -> Result<(), StoreError> {
        let Some(writer) = &self.writer else { return Ok(()) };
        loop {
            let overdue =
                self.reader.read(move |connection| holds::overdue(connection, now)).await?;
            if overdue.is_empty() {
                return Ok(());
            }
            let policy = self.policy.clone();
            let expire = writer.write(move |connection| {
                overdue.iter().try_for_each(|id| holds::expire(connection, &policy, id))
            });
            expire.await?;
        }
    }

    async fn open_hold(
        &self,
        id: &str,
        approver: &Approver,
    ) -> Result<(Hold, Timestamp), GateError> {
        let now = approver.now.unwrap_or_else(time::now);
        self.writer()?;
        self.expire(now).await?;
        let (agent, wanted) = (self.policy.settings.agent.name.clone(), id.to_owned());
        let found = self.reader.read(move |connection| holds::find(connection, &agent, &wanted));
        let Some(hold) = found.await? else { return Err(self.not_held(id).await?) };

        let name = approver.name.trim().to_lowercase();
        let fields = hold.caller.as_object().into_iter().flat_map(|fields| fields.values());
        let fields =
            fields.map(|field| field.as_str().map_or_else(|| field.to_string(), str::to_owned));
        if name.is_empty() {
            Err(GateError::Forbidden("the approver needs a name".to_owned()))
        } else if fields
            .chain(hold.started_by.clone())
            .any(|party| party.trim().to_lowercase() == name)
        {
            let why =
                format!("`{}` asked for {id}, so someone else has to decide it", approver.name);
            Err(GateError::Forbidden(why))
        } else {
            Ok((hold, now))
        }
    }

    async fn refuse(
        &self,
        id: &str,
        now: Timestamp,
        approver: &Approver,
        decision: &str,
        reason: String,
    ) -> Result<Proposal, GateError> {
        let (wanted, entry) = (id.to_owned(), approver.entry(decision, &self.policy, id));
        let refused = self.writer()?.write(move |connection| {
            holds::refuse(connection, &wanted, now.as_microsecond(), entry.clone(), &reason)
        });
        match refused.await? {
            Some(proposal) => Ok(proposal),
            None => Err(self.not_held(id).await?),
        }
    }

    async fn not_held(&self, id: &str) -> Result<GateError, StoreError> {
        let id = clip(id, 64).into_owned();
        let wanted = id.clone();
        Ok(
            match self.reader.read(move |connection| Proposal::latest(connection, &wanted)).await? {
                Some(Proposal { outcome: Outcome::Held, .. }) | None => {
                    GateError::NotFound(format!("this agent has no hold `{id}`"))
                }
                Some(Proposal {
                    outcome,
                    stage: Some(Stage::Review),
                    reason: Some(reason),
                    ..
                }) => {
                    GateError::Conflict(format!("{id} is not held: it is {outcome}, as {reason}"))
                }
                Some(Proposal { outcome, .. }) => {
                    GateError::Conflict(format!("{id} is not held: it is {outcome}"))
                }
            },
        )
    }
}
