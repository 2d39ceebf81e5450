//! What a sandbox is handed: reads that cannot write, the model, and a channel to the run loop.

use std::sync::Arc;

use async_trait::async_trait;
use proviso_policy::value::{Json, clip, to_json_text};
use proviso_sandbox::{Answer, Imports, Read, Stopped};
use tokio::sync::{mpsc, oneshot};

use super::events;
use super::reads::{Reads, Refusal};
use crate::gate::Proposed;
use crate::ledger::{Data, Entry};
use crate::model::{Meter, Model, Refused};

pub(super) enum Message {
    Record(Entry),
    Propose(Proposed, oneshot::Sender<String>),
}

pub(super) struct Grants {
    pub reads: Reads,
    pub model: Option<Arc<Model>>,
    pub meter: Arc<Meter>,
    /// None for the agent.
    pub reviewer: Option<String>,
    pub run_loop: mpsc::Sender<Message>,
}

impl events::Read {
    /// As it is recorded, before it has an answer.
    pub(super) fn of(read: &Read) -> Self {
        let (function, name, args) = match read {
            Read::Query { name, args } => ("query", name.as_str(), Some(args)),
            Read::Report { name, args } => ("report", name.as_str(), Some(args)),
            Read::Outcome { id } => ("outcome", id.as_str(), None),
            Read::Catalog => ("catalog", "", None),
        };
        let args = args.map(|args| Json::echo(args)).unwrap_or_default();
        Self {
            function: function.to_owned(),
            name: clip(name, 128).into_owned(),
            args,
            ..Self::default()
        }
    }

    pub(super) fn chat() -> Self {
        Self { function: "chat".to_owned(), ..Self::default() }
    }
}

impl Grants {
    async fn send(&self, message: Message) -> Result<(), Stopped> {
        self.run_loop.send(message).await.map_err(|_| Stopped)
    }

    async fn answered(
        &self,
        read: events::Read,
        answer: Result<String, Refusal>,
    ) -> Result<Answer, Stopped> {
        let answer = answer.map_err(|refusal| to_json_text(&refusal));
        let (Ok(text) | Err(text)) = &answer;
        let read = events::Read { ok: answer.is_ok(), reviewer: self.reviewer.clone(), ..read };
        self.send(Message::Record(Entry::new(&read).with(Data::new(text)))).await.map(|()| answer)
    }
}

#[async_trait]
impl Imports for Grants {
    async fn read(&mut self, read: Read) -> Result<Answer, Stopped> {
        let answer = self.reads.answer(&read).await;
        self.answered(events::Read::of(&read), answer).await
    }

    async fn chat(&mut self, request: String) -> Result<Answer, Stopped> {
        let answer = match &self.model {
            Some(model) => {
                // Before it leaves, so that it is recorded even if the run ends while it waits.
                let prompt = Entry::new(&events::Prompt { reviewer: self.reviewer.clone() });
                self.send(Message::Record(prompt.with(Data::new(&to_json_text(&request))))).await?;
                let reply = model.chat(&request, &self.meter).await;
                let reply = reply.map_err(|Refused(code, why)| Refusal::new(code, why));
                reply.and_then(|reply| self.reads.bounded(reply))
            }
            None => Err(Refusal::new("denied", "the manifest grants no model")),
        };
        self.answered(events::Read::chat(), answer).await
    }

    async fn log(&mut self, level: &'static str, text: String) -> Result<(), Stopped> {
        let logged =
            events::Logged { level: level.to_owned(), text, reviewer: self.reviewer.clone() };
        self.send(Message::Record(Entry::new(&logged))).await
    }

    async fn propose(&mut self, action: String, args: String) -> Result<String, Stopped> {
        let (reply, outcome) = oneshot::channel();
        self.send(Message::Propose(Proposed::new(action, args), reply)).await?;
        outcome.await.map_err(|_| Stopped)
    }
}
