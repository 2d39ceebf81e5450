//! The asking of a run's reviewers.

use std::sync::Arc;

use async_trait::async_trait;
use proviso_gate::reads::Sources;
use proviso_gate::{Docket, Reviewers};
use proviso_policy::value::{Text, clip};
use proviso_policy::{Answer, Proposal, Review};
use proviso_sandbox::{Ending, Start};
use proviso_store::SystemClock;
use proviso_store::ledger::Started;
use proviso_store::sessions::History;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;

use super::grants::{Grants, Message};
use super::reads::Reads;
use super::request::{guest_request, random};
use crate::model::Conversation;
use crate::project::Guests;

/// The reviewers of one run.
pub(super) struct Panel {
    pub guests: Arc<Guests>,
    pub sources: Sources,
    pub conversation: Arc<Conversation>,
    /// What the agent was asked.
    pub started: Started,
    pub input: String,
    pub history: History,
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
        let (settings, about) = (
            &self.sources.live().loaded.settings.reviewers[name],
            &self.sources.live().loaded.actions[&*proposal.action].about,
        );
        let proposal = json!({"id": proposal.id, "action": proposal.action, "about": about, "args": proposal.args});
        let request = guest_request(
            &self.started,
            &self.input,
            &self.history,
            &settings.config,
            Some(&proposal),
        );
        let seed = random().map_err(|error| error.to_string())?;
        let start = Start { request, now: docket.identity.now(&SystemClock), seed };

        let (run_loop, mut messages) = mpsc::channel(2);
        let grants = Grants {
            reads: Reads { sources: self.sources.clone(), identity: docket.identity.clone() },
            model: self.guests.model.clone().filter(|_| settings.model),
            conversation: self.conversation.clone(),
            reviewer: Some(name.to_string()),
            run_loop,
        };
        let record = async {
            while let Some(message) = messages.recv().await {
                match message {
                    Message::Record(entry) => docket.journal.push(&entry),
                    Message::Recall(reply) => _ = reply.send(docket.journal.past.clone()),
                    Message::Propose(..) => break,
                }
                if docket.journal.is_full() && docket.journal.flush().await.is_err() {
                    break;
                }
            }
            drop(messages);
        };
        let review = async {
            let run = async { sandbox.run(start, Box::new(grants)).await.0 };
            let Some(time) = settings.time else { return run.await };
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
