//! What the sandbox is handed: reads that cannot write, and a channel to the run loop.

use async_trait::async_trait;
use tokio::sync::{mpsc, oneshot};

use super::events;
use super::reads::{Reads, Refusal};
use crate::gate::Proposed;
use crate::ledger::{Data, Entry};
use crate::sandbox::{Answer, Imports, Read, Stopped};
use crate::value::{Json, clip, to_json_text};

pub(super) enum Message {
    Record(Entry),
    Propose(Proposed, oneshot::Sender<String>),
}

pub(super) struct Grants {
    pub reads: Reads,
    pub run_loop: mpsc::Sender<Message>,
}

impl Grants {
    async fn send(&self, message: Message) -> Result<(), Stopped> {
        self.run_loop.send(message).await.map_err(|_| Stopped)
    }

    async fn answered(
        &self,
        function: &str,
        name: &str,
        args: Option<&str>,
        answer: Result<String, Refusal>,
    ) -> Result<Answer, Stopped> {
        let answer = answer.map_err(|refusal| to_json_text(&refusal));
        let (Ok(text) | Err(text)) = &answer;
        let (function, name, args) = (
            function.to_owned(),
            clip(name, 128).into_owned(),
            args.map(Json::echo).unwrap_or_default(),
        );
        let entry = Entry::new(&events::Read { function, name, args, ok: answer.is_ok() })
            .with(Data::new(text));
        self.send(Message::Record(entry)).await.map(|()| answer)
    }
}

#[async_trait]
impl Imports for Grants {
    async fn read(&mut self, read: Read) -> Result<Answer, Stopped> {
        let answer = self.reads.answer(&read).await;
        match &read {
            Read::Query { name, args } => self.answered("query", name, Some(args), answer).await,
            Read::Report { name, args } => self.answered("report", name, Some(args), answer).await,
            Read::Outcome { id } => self.answered("outcome", id, None, answer).await,
            Read::Catalog => self.answered("catalog", "", None, answer).await,
        }
    }

    async fn chat(&mut self, _: String) -> Result<Answer, Stopped> {
        self.answered("chat", "", None, Err(Refusal::new("denied", "the manifest grants no model")))
            .await
    }

    async fn log(&mut self, level: &'static str, text: String) -> Result<(), Stopped> {
        self.send(Message::Record(Entry::new(&events::Logged { level: level.to_owned(), text })))
            .await
    }

    async fn propose(&mut self, action: String, args: String) -> Result<String, Stopped> {
        let (reply, outcome) = oneshot::channel();
        self.send(Message::Propose(Proposed::new(action, args), reply)).await?;
        outcome.await.map_err(|_| Stopped)
    }
}
