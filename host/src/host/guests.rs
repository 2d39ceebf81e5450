//! The components that a manifest names, and the asking of its reviewers.

use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;
use proviso_policy::Policy;
use proviso_policy::value::{Text, clip};
use proviso_sandbox::{Ending, Start};
use proviso_store::Reader;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;

use super::agent::Agent;
use super::grants::{Grants, Message};
use super::request::random;
use super::{Error, Reads};
use crate::gate::{Answer, Docket, Proposal, Review, Reviewers};
use crate::model::{Meter, Model};

#[derive(Clone)]
pub(crate) struct Guests {
    pub agent: Arc<Agent>,
    pub reviewers: IndexMap<Text, Arc<Agent>>,
    pub model: Option<Arc<Model>>,
}

impl Guests {
    /// A reviewer that cannot be loaded should stop a run before it starts, and not in the middle.
    pub async fn load_reviewers(&self) -> Result<(), Error> {
        for reviewer in self.reviewers.values() {
            reviewer.sandbox().await?;
        }
        Ok(())
    }
}

/// The reviewers of one run.
pub(super) struct Panel {
    pub guests: Arc<Guests>,
    pub policy: Arc<Policy>,
    pub reader: Reader,
    pub meter: Arc<Meter>,
    /// What the agent was asked.
    pub request: serde_json::Value,
}

#[derive(Deserialize)]
struct Said {
    answer: Answer,
    reason: Option<String>,
}

impl Said {
    /// Serde would also take a list for the fields.
    fn read(output: &str) -> Option<Self> {
        serde_json::from_str(output).ok().filter(|_| output.trim_start().starts_with('{'))
    }
}

#[async_trait]
impl Reviewers for Panel {
    async fn ask(&self, name: &Text, docket: &mut Docket, proposal: &Proposal) -> Review {
        let said = self.run(name, docket, proposal).await;
        let Said { answer, reason } = said.unwrap_or_else(|why| Said {
            answer: Answer::Reject,
            reason: Some(format!("it gave no answer: {why}")),
        });
        let reason = clip(reason.as_deref().unwrap_or("it gave no reason"), 1024).into_owned();
        Review { reviewer: name.to_string(), answer, reason }
    }
}

impl Panel {
    /// A reviewer sees no figures: it can pass what it sees to the model, and its reason to the agent.
    async fn run(
        &self,
        name: &Text,
        docket: &mut Docket,
        proposal: &Proposal,
    ) -> Result<Said, String> {
        let sandbox =
            self.guests.reviewers[name].sandbox().await.map_err(|error| error.to_string())?;
        let (settings, mut request) = (&self.policy.settings.reviewers[name], self.request.clone());
        let about = &self.policy.actions[&*proposal.action].about;
        request["config"] = settings.config.to_json();
        request["proposal"] = json!({"id": proposal.id, "action": proposal.action, "about": about, "args": proposal.args});
        let seed = random().map_err(|error| error.to_string())?;
        let start = Start { request: request.to_string(), now: docket.identity.now(), seed };

        let (run_loop, mut messages) = mpsc::channel(2);
        let grants = Grants {
            reads: Reads {
                policy: self.policy.clone(),
                reader: self.reader.clone(),
                identity: docket.identity.clone(),
            },
            model: self.guests.model.clone().filter(|_| settings.model),
            meter: self.meter.clone(),
            reviewer: Some(name.to_string()),
            run_loop,
        };
        let record = async {
            while let Some(Message::Record(entry)) = messages.recv().await {
                docket.journal.push(entry);
                if docket.journal.is_full() && docket.journal.flush().await.is_err() {
                    break;
                }
            }
            drop(messages);
        };
        let review = async {
            let (run, time) = (sandbox.run(start, Box::new(grants)), settings.time);
            let Some(time) = time else { return run.await };
            let late = format!("it ran for more than {time:?} (`reviewers.{name}.time`)");
            tokio::time::timeout(time, run).await.unwrap_or(Ending::Limit(late))
        };
        match tokio::join!(review, record).0 {
            Ending::Output(output) => Said::read(&output).ok_or_else(|| {
                r#"its output is not {"answer": "pass" | "hold" | "reject"}"#.to_owned()
            }),
            Ending::Error(why) | Ending::Trap(why) | Ending::Limit(why) => {
                Err(why.lines().next().unwrap_or_default().to_owned())
            }
        }
    }
}
