//! Inside the transaction: fetch the facts, decide purely, then act.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::perform::{Performed, perform};
use super::{Identity, Outcome, Proposal, Stage, budgets};
use crate::policy::{Env, Policy, Refusal, Rules, Select};
use crate::store::{Cap, Connection, Result, StoreError};
use crate::value::{Text, Value, to_json_text};

/// A proposal that has been admitted.
#[derive(Clone)]
pub(super) struct Case {
    pub policy: Arc<Policy>,
    pub identity: Identity,
    pub action: Text,
    pub args: Value,
    pub proposal: Proposal,
    /// Why an earlier try at its effects ended the whole transaction.
    pub aborted: Option<String>,
}

/// What it takes to repeat a decision, and what was then done.
#[derive(Serialize)]
struct Evidence<'a> {
    now: jiff::Timestamp,
    facts: BTreeMap<&'a str, &'a Value>,
    /// The facts that have no value, and why.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    missing: BTreeMap<&'a str, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    effects: Vec<Performed>,
}

impl Case {
    /// The decided proposal, and its evidence as JSON.
    pub fn judge(&self, connection: &mut dyn Connection) -> Result<(Proposal, String)> {
        let action = &self.policy.actions[&self.action];
        let context = self.identity.context(Some(&self.proposal.id));
        let mut env = Env::new(&self.policy, &context, self.args.clone());
        gather(connection, &self.policy, &action.rules, &mut env)?;
        let mut claims = env.claims(action);
        for claim in claims.iter_mut().flatten().flatten() {
            claim.used = budgets::used(connection, claim, context.now)?;
        }

        let mut decision = env.decide(action, claims);

        let mut proposal = self.proposal.clone();
        proposal.checks = decision.take_verdicts();
        let mut effects = Vec::new();
        match (decision.outcome, &self.aborted) {
            (Err(Refusal::Check(reason)), _) => proposal.reject(Stage::Check, reason),
            (Err(Refusal::Budget(reason)), _) => proposal.reject(Stage::Budget, reason),
            (Ok(_), Some(why)) => proposal.fail(format!("the database refused the effects: {why}")),
            (Ok(passed), None) => {
                match perform(connection, &passed, &mut env, cap(&self.policy))? {
                    Ok((performed, result)) => {
                        (proposal.outcome, proposal.result) =
                            (Outcome::Applied, result.as_ref().map(Value::to_json));
                        effects = performed;
                        for claim in &passed.claims {
                            budgets::spend(connection, claim, &proposal.id, context.now)?;
                        }
                    }
                    Err(why) => proposal.fail(why),
                }
            }
        }

        let mut evidence = Evidence {
            now: context.now,
            facts: BTreeMap::new(),
            missing: BTreeMap::new(),
            effects,
        };
        for (name, slot) in env.fetched(&action.rules) {
            match slot {
                Ok(value) => drop(evidence.facts.insert(name, value)),
                Err(why) => drop(evidence.missing.insert(name, why.to_string())),
            }
        }
        Ok((proposal, to_json_text(&evidence)))
    }
}

fn cap(policy: &Policy) -> Cap {
    Cap { rows: policy.settings.limits.rows, bytes: 128 << 20 }
}

pub(crate) fn gather(
    connection: &mut dyn Connection,
    policy: &Policy,
    rules: &Rules,
    env: &mut Env,
) -> Result<()> {
    env.gather(rules, |statement, params| select(connection, statement, params, cap(policy)))
}

/// One row or null, or a list of rows. The inner error is this statement's own fault.
pub(crate) fn select(
    connection: &mut dyn Connection,
    select: &Select,
    params: &[Value],
    cap: Cap,
) -> Result<std::result::Result<Value, String>> {
    let cap = if select.many { cap } else { Cap { rows: 1, ..cap } };
    match connection.select(&select.sql.statement, params, cap) {
        Ok(rows) if select.many => Ok(Ok(Value::List(rows.into()))),
        Ok(mut rows) => Ok(Ok(rows.pop().unwrap_or_default())),
        Err(StoreError::Refused(why)) => Ok(Err(why)),
        Err(error) => Err(error),
    }
}
