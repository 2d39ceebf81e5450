//! What a sandbox is handed: reads that cannot write, the model, and a channel to the run loop.

use std::sync::Arc;

use async_trait::async_trait;
use proviso_policy::Proposed;
use proviso_policy::history::Notes;
use proviso_policy::value::{Json, clip, to_json_text};
use proviso_sandbox::{Answer, Imports, Read, Stopped};
use proviso_store::history::Past;
use proviso_store::ledger::{self, Entry, Event, Function, Logged, Prompt};
use tokio::sync::{mpsc, oneshot};

use super::reads::{Reads, Refusal};
use crate::model::{Conversation, Model, Refused};

pub(super) enum Message {
    Record(Box<Entry>),
    /// Asks for the history, with all that has been recorded so far.
    Recall(oneshot::Sender<Option<Past>>),
    Propose(Proposed, oneshot::Sender<String>),
}

pub(super) struct Grants {
    pub reads: Reads,
    pub model: Option<Arc<Model>>,
    pub conversation: Arc<Conversation>,
    /// None for the agent.
    pub reviewer: Option<String>,
    pub run_loop: mpsc::Sender<Message>,
}

/// A read as it is recorded, before it has an answer. None stands for a call to the model.
pub(crate) fn recorded(read: Option<&Read>) -> ledger::Read {
    let (function, name, args) = match read {
        Some(Read::Query { name, args }) => (Function::Query, name.as_str(), Some(args)),
        Some(Read::Report { name, args }) => (Function::Report, name.as_str(), Some(args)),
        Some(Read::Outcome { id }) => (Function::Outcome, id.as_str(), None),
        Some(Read::Catalog) => (Function::Catalog, "", None),
        None => (Function::Chat, "", None),
    };
    let args = args.map(|args| Json::echo(args)).unwrap_or_default();
    ledger::Read { function, name: clip(name, 128).into_owned(), args, ok: false, reviewer: None }
}

impl Grants {
    async fn send(&self, message: Message) -> Result<(), Stopped> {
        self.run_loop.send(message).await.map_err(|_| Stopped)
    }

    async fn record(&self, entry: Entry) -> Result<(), Stopped> {
        self.send(Message::Record(Box::new(entry))).await
    }

    async fn answered(
        &self,
        read: ledger::Read,
        answer: Result<String, Refusal>,
        notes: Option<Notes>,
    ) -> Result<Answer, Stopped> {
        let answer = answer.map_err(|refusal| to_json_text(&refusal));
        let (Ok(text) | Err(text)) = &answer;
        let read = ledger::Read { ok: answer.is_ok(), reviewer: self.reviewer.clone(), ..read };
        // The history is the agent's. What a reviewer passes on to it is noted with the proposal.
        let notes = notes.filter(|_| self.reviewer.is_none());
        self.record(Entry::new(Event::Read(read)).with(text.clone()).noting(notes))
            .await
            .map(|()| answer)
    }
}

#[async_trait]
impl Imports for Grants {
    async fn read(&mut self, read: Read) -> Result<Answer, Stopped> {
        let mut past = None;
        if self.reads.needs_past(&read) {
            let (reply, recalled) = oneshot::channel();
            self.send(Message::Recall(reply)).await?;
            past = recalled.await.map_err(|_| Stopped)?;
        }
        let (answer, notes) = self.reads.answer(&read, past).await;
        self.answered(recorded(Some(&read)), answer, notes).await
    }

    async fn chat(&mut self, request: String) -> Result<Answer, Stopped> {
        let answer = match &self.model {
            Some(model) => {
                // Before it leaves, so that it is recorded even if the run ends while it waits.
                let prompt = Entry::new(Event::Prompt(Prompt { reviewer: self.reviewer.clone() }));
                self.record(prompt.with(to_json_text(&request))).await?;
                let reply = model.chat(&request, &self.conversation).await;
                let reply = reply.map_err(|Refused(code, why)| Refusal::new(code, why));
                reply.and_then(|reply| self.reads.bounded(reply))
            }
            None => Err(Refusal::new("denied", "the manifest grants no model")),
        };
        self.answered(recorded(None), answer, None).await
    }

    async fn log(&mut self, level: &'static str, text: String) -> Result<(), Stopped> {
        let logged = Logged { level: level.to_owned(), text, reviewer: self.reviewer.clone() };
        self.record(Entry::new(Event::Log(logged))).await
    }

    async fn propose(&mut self, action: String, args: String) -> Result<String, Stopped> {
        let (reply, outcome) = oneshot::channel();
        self.send(Message::Propose(Proposed::new(action, args), reply)).await?;
        outcome.await.map_err(|_| Stopped)
    }
}
