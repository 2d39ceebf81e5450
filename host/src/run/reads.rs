//! Answering an agent's reads. Nothing here can write: it holds the [`Sources`] and no more.

use indexmap::IndexMap;
use proviso_gate::Identity;
use proviso_gate::reads::{Asked, Sources};
use proviso_policy::value::{Text, clip, suggest, to_json_text};
use proviso_policy::{Proposal, Reported, Schema, Unanswered};
use proviso_sandbox::Read;
use proviso_store::{StoreError, SystemClock, ledger, proposals};
use serde::Serialize;

pub(crate) struct Reads {
    pub sources: Sources,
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

#[derive(Serialize)]
struct Named<'a> {
    report: &'a str,
    #[serde(flatten)]
    reported: Reported,
}

impl Reads {
    /// The answer as JSON.
    pub async fn answer(&self, read: &Read) -> Result<String, Refusal> {
        let answer = match read {
            Read::Query { name, args } => {
                let (name, query) = find("query", &self.sources.live().loaded.queries, name)?;
                match self.sources.query(self.asked(name, &query.args, args)?).await? {
                    Ok(rows) => to_json_text(&rows),
                    Err(Unanswered::Rejected(why)) => return Err(Refusal::new("rejected", why)),
                    Err(Unanswered::Failed(why)) => {
                        return Err(Refusal::new("failed", format!("query `{name}`: {why}")));
                    }
                }
            }
            Read::Report { name, args } => {
                let (name, report) = find("report", &self.sources.live().loaded.reports, name)?;
                let reported = self.sources.report(self.asked(name, &report.args, args)?).await?;
                to_json_text(&Named { report: name, reported })
            }
            Read::Outcome { id } => self.outcome(id).await?.for_agent(),
            Read::Catalog => return Ok(self.sources.live().loaded.catalog().to_string()),
        };
        self.bounded(answer)
    }

    pub fn bounded(&self, answer: String) -> Result<String, Refusal> {
        match self.sources.live().loaded.settings.limits.message {
            limit if answer.len() > limit => Err(Refusal::new(
                "failed",
                format!("the answer is larger than {limit} bytes (`limits.message`)"),
            )),
            _ => Ok(answer),
        }
    }

    fn asked(&self, name: &Text, schema: &Schema, args: &str) -> Result<Asked, Refusal> {
        let args = schema.read("args", args).map_err(|why| Refusal::new("schema", why))?;
        let context = self.identity.context(self.identity.now(&SystemClock), None);
        Ok(Asked { name: name.clone(), args, context })
    }

    /// Another caller's or agent's proposal is as unknown as one that does not exist.
    async fn outcome(&self, id: &str) -> Result<Proposal, Refusal> {
        let (id, caller) = (clip(id, 64).into_owned(), self.identity.caller.to_json());
        let name = self.sources.live().loaded.settings.agent.name.clone();
        let unknown =
            Refusal::new("unknown", format!("there is no proposal `{id}` for this caller"));
        let found = self.sources.live().reader.read(move |db| {
            let started = ledger::started(db, ledger::run_of(&id))?;
            match started.is_some_and(|started| started.caller == caller && started.name == *name) {
                true => proposals::latest(db, &id),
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
