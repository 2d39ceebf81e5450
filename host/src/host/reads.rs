//! Answering an agent's reads. Nothing here can write: it holds a [`Reader`] and no more.

use std::sync::Arc;

use indexmap::IndexMap;
use proviso_policy::value::{Text, Value, clip, suggest, to_json_text};
use proviso_policy::{Env, Policy, Reported, Schema};
use proviso_sandbox::Read;
use proviso_store::{Cap, Reader, StoreError};
use serde::Serialize;

use super::events::Started;
use crate::gate::{self, Identity, Proposal};
use crate::ledger;

pub(crate) struct Reads {
    pub policy: Arc<Policy>,
    pub reader: Reader,
    pub identity: Identity,
}

/// Why a read has no answer, as the agent is told it.
#[derive(Debug, Serialize)]
pub(crate) struct Refusal {
    pub code: &'static str,
    pub message: String,
}

impl Refusal {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::new("failed", error.to_string())
    }
}

impl Reads {
    /// The answer as JSON.
    pub async fn answer(&self, read: &Read) -> Result<String, Refusal> {
        let answer = match read {
            Read::Query { name, args } => {
                let (name, query) = find("query", &self.policy.queries, name)?;
                to_json_text(&self.query(name.clone(), read_args(&query.args, args)?).await?)
            }
            Read::Report { name, args } => {
                let (name, report) = find("report", &self.policy.reports, name)?;
                self.report(name.clone(), read_args(&report.args, args)?).await?
            }
            Read::Outcome { id } => self.outcome(id).await?.for_agent(),
            Read::Catalog => return Ok(self.policy.catalog().to_string()),
        };
        self.bounded(answer)
    }

    pub fn bounded(&self, answer: String) -> Result<String, Refusal> {
        match self.policy.settings.limits.message {
            limit if answer.len() > limit => Err(Refusal::new(
                "failed",
                format!("the answer is larger than {limit} bytes (`limits.message`)"),
            )),
            _ => Ok(answer),
        }
    }

    async fn report(&self, name: Text, args: Value) -> Result<String, StoreError> {
        #[derive(Serialize)]
        struct Named<'a> {
            report: &'a str,
            #[serde(flatten)]
            reported: Reported,
        }

        let (policy, context) =
            (self.policy.clone(), self.identity.context_at(self.identity.now(), None));
        let answer = self.reader.read(move |connection| {
            let (report, mut env) = (&policy.reports[&name], Env::new(&policy, &context, args));
            gate::gather(connection, &policy, &report.rules, &mut env)?;
            Ok(to_json_text(&Named { report: &name, reported: env.report(report) }))
        });
        answer.await
    }

    async fn query(&self, name: Text, args: Value) -> Result<Value, Refusal> {
        let (policy, context) =
            (self.policy.clone(), self.identity.context_at(self.identity.now(), None));
        let rows = self.reader.read(move |connection| {
            let (query, limits) = (&policy.queries[&name], &policy.settings.limits);
            let rows = match Env::new(&policy, &context, args).query_params(query) {
                Ok(params) => gate::select(
                    connection,
                    &query.select,
                    &params,
                    Cap { rows: limits.rows, bytes: limits.message },
                )?,
                Err(error) => Err(error.to_string()),
            };
            Ok(rows.map_err(|why| Refusal::new("failed", format!("query `{name}`: {why}"))))
        });
        rows.await?
    }

    /// Another caller's or agent's proposal is as unknown as one that does not exist.
    async fn outcome(&self, id: &str) -> Result<Proposal, Refusal> {
        let (id, caller) = (clip(id, 64).into_owned(), self.identity.caller.to_json());
        let name = self.policy.settings.agent.name.clone();
        let unknown =
            Refusal::new("unknown", format!("there is no proposal `{id}` for this caller"));
        let found = self.reader.read(move |connection| {
            let started = Started::of(connection, ledger::run_of(&id))?;
            match started.is_some_and(|started| started.caller == caller && started.name == *name) {
                true => Proposal::latest(connection, &id),
                false => Ok(None),
            }
        });
        found.await?.ok_or(unknown)
    }
}

pub(crate) fn find<'a, T>(
    kind: &str,
    granted: &'a IndexMap<Text, T>,
    name: &str,
) -> Result<(&'a Text, &'a T), Refusal> {
    let unknown =
        || format!("there is no {kind} `{}`: {}", clip(name, 64), suggest(name, granted.keys()));
    granted.get_key_value(name).ok_or_else(|| Refusal::new("unknown", unknown()))
}

fn read_args(schema: &Schema, args: &str) -> Result<Value, Refusal> {
    schema.read("args", args).map_err(|why| Refusal::new("schema", why))
}
