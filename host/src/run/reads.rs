//! Answering an agent's reads. Nothing here can write: it holds the [`Sources`] and no more.

use indexmap::IndexMap;
use proviso_gate::Identity;
use proviso_gate::reads::{Asked, Sources};
use proviso_policy::history::Notes;
use proviso_policy::value::{Text, Value, clip, suggest, to_json_text};
use proviso_policy::{Proposal, Reported, Schema, Unanswered};
use proviso_sandbox::Read;
use proviso_store::history::Past;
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
    /// Whether the read's checks need a [`Past`].
    pub fn needs_past(&self, read: &Read) -> bool {
        let queries = &self.sources.live().loaded.queries;
        matches!(read, Read::Query { name, .. } if queries.get(name.as_str()).is_some_and(|query| query.rules.reads_history))
    }

    /// The answer as JSON, and what it leaves for rules on history.
    pub async fn answer(
        &self,
        read: &Read,
        past: Option<Past>,
    ) -> (Result<String, Refusal>, Option<Notes>) {
        let mut notes = None;
        let answer = self.fetch(read, past, &mut notes).await;
        let is_kept = self.sources.live().loaded.history.any();
        if answer.as_ref().is_err_and(|refusal| refusal.code == "failed") && is_kept {
            notes.get_or_insert_default().failed();
        }
        (answer, notes)
    }

    async fn fetch(
        &self,
        read: &Read,
        past: Option<Past>,
        notes: &mut Option<Notes>,
    ) -> Result<String, Refusal> {
        let (policy, at) = (&*self.sources.live().loaded, self.identity.now(&SystemClock));
        let is_kept = policy.history.any();
        let asked = |name: &Text, args: &Value| Asked {
            name: name.clone(),
            args: args.clone(),
            context: self.identity.context(at, None),
            past,
        };
        let answer = match read {
            Read::Query { name, args } => {
                let (name, query) = find("query", &policy.queries, name)?;
                let args = read_args(&query.args, args)?;
                let answer = self.sources.query(asked(name, &args)).await?;
                *notes = is_kept.then(|| Notes::of_query(policy, name, &args, answer.as_ref(), at));
                match answer {
                    Ok(rows) => to_json_text(&rows),
                    Err(Unanswered::Rejected { reason, .. }) => {
                        return Err(Refusal::new("rejected", reason));
                    }
                    Err(Unanswered::Failed(why)) => {
                        return Err(Refusal::new("failed", format!("query `{name}`: {why}")));
                    }
                }
            }
            Read::Report { name, args } => {
                let (name, report) = find("report", &policy.reports, name)?;
                let args = read_args(&report.args, args)?;
                let reported = self.sources.report(asked(name, &args)).await?;
                *notes = is_kept.then(|| Notes::of_report(policy, name, &args, &reported, at));
                to_json_text(&Named { report: name, reported })
            }
            Read::Outcome { id } => {
                let proposal = self.outcome(id).await?;
                *notes = is_kept.then(|| Notes::of_outcome(policy, &proposal));
                proposal.for_agent()
            }
            Read::Catalog => return Ok(policy.catalog().to_string()),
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

fn read_args(schema: &Schema, args: &str) -> Result<Value, Refusal> {
    schema.read("args", args).map_err(|why| Refusal::new("schema", why))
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
