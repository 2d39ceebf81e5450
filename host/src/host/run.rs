//! The run loop. It stands between the sandbox and the gate, and outlives the guest.

use std::fmt;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc;

use super::events::{AgentStarted, Ended, Started};
use super::grants::{Grants, Message};
use super::request::random;
use super::{Error, Host, Inner, Reads, Request};
use crate::gate::{Docket, Proposal, Proposed};
use crate::ledger::{self, Entry, Journal};
use crate::sandbox::{Ending, Sandbox, Start};
use crate::store::StoreError;

/// What came of a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// Its id in the ledger.
    #[serde(rename = "run")]
    pub id: String,
    /// How it ended. Whatever the status, what was applied stays applied.
    pub status: Status,
    /// What the agent answered. This is the agent's word: `proposals` is what happened.
    pub output: Option<String>,
    /// Why the status is not [`Status::Ok`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Every proposal, in order.
    pub proposals: Vec<Proposal>,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// It ran to its end, whatever the gate said.
    Ok,
    /// The agent returned an error, or the database failed.
    Error,
    /// The agent crashed.
    Trap,
    /// The agent went past a limit.
    Limit,
    /// The host stopped before the run ended.
    Interrupted,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Where a run's proposals come from.
pub(super) enum Proposer {
    Agent(Arc<Sandbox>),
    Lines(Vec<Proposed>),
}

/// How many proposals past the limit an agent gets an answer to, before it is stopped.
const GRACE: usize = 10;

/// How often a busy host makes a checkpoint.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(1);

pub(super) async fn start(host: &Host, request: Request, proposer: Proposer) -> Result<Run, Error> {
    let host = host.0.clone();
    let identity = request.identity(&host.gate.policy)?;
    let (now, seed) = (identity.context(None).now, random()?);
    let agent = match &proposer {
        Proposer::Agent(sandbox) => Some(AgentStarted {
            component: sandbox.sha256.clone(),
            input: request.input.clone(),
            seed: hex::encode(seed),
        }),
        Proposer::Lines(_) => None,
    };
    let started = Started {
        caller: identity.caller.to_json(),
        now,
        policy: host.gate.policy.hash.clone(),
        agent,
    };
    let mut journal = Journal::new(identity.run.clone(), request.observer);
    journal.push(Entry::new(&started).with(host.policy_text.clone()));
    let mut docket = Docket { identity, journal, proposals: Vec::new() };

    // In a task of its own, a run reaches its last ledger entry even if nobody waits for it.
    let task = tokio::spawn(async move {
        let ended = match proposer {
            Proposer::Lines(lines) => host.apply_lines(&mut docket, &lines).await,
            Proposer::Agent(sandbox) => {
                let config = &host.gate.policy.settings.agent.config;
                let request = json!({"input": request.input, "caller": started.caller, "config": config, "now": now}).to_string();
                host.run_agent(&mut docket, &sandbox, Start { request, now, seed }).await
            }
        };
        host.finish(docket, ended).await
    });
    task.await.map_err(|_| Error::crashed())
}

impl Inner {
    async fn apply_lines(
        &self,
        docket: &mut Docket,
        lines: &[Proposed],
    ) -> Result<Ended, StoreError> {
        for line in lines {
            self.gate.submit(docket, line).await?;
        }
        Ok(Ended { status: Status::Ok, output: None, error: None })
    }

    /// The guest and the gate run side by side. A time-out drops only the guest, so a proposal
    /// that has reached the gate is always decided and reported.
    async fn run_agent(
        &self,
        docket: &mut Docket,
        sandbox: &Sandbox,
        start: Start,
    ) -> Result<Ended, StoreError> {
        let (run_loop, messages) = mpsc::channel(2);
        let reads = Reads {
            policy: self.gate.policy.clone(),
            reader: self.reader.clone(),
            identity: docket.identity.clone(),
        };
        let (ending, stopped) = tokio::join!(
            sandbox.run(start, Box::new(Grants { reads, run_loop })),
            self.serve(docket, messages)
        );
        Ok(stopped?.unwrap_or_else(|| match ending {
            Ending::Output(output) => {
                Ended { status: Status::Ok, output: Some(output), error: None }
            }
            Ending::Error(error) => Ended::failure(Status::Error, error),
            Ending::Trap(error) => Ended::failure(Status::Trap, error),
            Ending::Limit(error) => Ended::failure(Status::Limit, error),
        }))
    }

    /// Serves the guest until it ends, or until there is a reason to stop it.
    async fn serve(
        &self,
        docket: &mut Docket,
        mut messages: mpsc::Receiver<Message>,
    ) -> Result<Option<Ended>, StoreError> {
        let limit = self.gate.policy.settings.limits.proposals;
        while let Some(message) = messages.recv().await {
            match message {
                Message::Record(entry) => docket.journal.push(entry),
                Message::Propose(..) if docket.proposals.len() >= limit.saturating_add(GRACE) => {
                    let why = format!(
                        "the agent went on proposing past the limit of {limit} (`limits.proposals`)"
                    );
                    return Ok(Some(Ended::failure(Status::Limit, why)));
                }
                Message::Propose(proposed, reply) => {
                    self.gate.submit(docket, &proposed).await?;
                    // The guest may have run out of time meanwhile.
                    let _ =
                        docket.proposals.last().map(|proposal| reply.send(proposal.for_agent()));
                }
            }
            if docket.journal.is_full() {
                docket.journal.flush(&self.gate.writer).await?;
            }
        }
        Ok(None)
    }

    async fn finish(&self, mut docket: Docket, ended: Result<Ended, StoreError>) -> Run {
        let mut ended =
            ended.unwrap_or_else(|error| Ended::failure(Status::Error, error.to_string()));
        let entry = Entry::new(&ended);
        match docket.journal.commit(&self.gate.writer, move |_| Ok(((), vec![entry.clone()]))).await
        {
            Ok(()) => self.checkpoint_if_due().await,
            Err(error) => {
                (ended.status, ended.error) =
                    (Status::Error, Some(format!("{error}; the run's end is not in the ledger")))
            }
        }
        let Ended { status, output, error } = ended;
        Run {
            id: docket.identity.run.to_string(),
            status,
            output,
            error,
            proposals: docket.proposals,
        }
    }

    async fn checkpoint_if_due(&self) {
        let is_due = {
            let mut last = self.last_checkpoint.lock().unwrap_or_else(PoisonError::into_inner);
            last.take_if(|last| last.elapsed() > CHECKPOINT_EVERY);
            let is_due = last.is_none();
            last.get_or_insert_with(Instant::now);
            is_due
        };
        if is_due {
            // The run is durable already, and the next checkpoint takes in what this one missed.
            let _ = self.gate.writer.write(ledger::checkpoint).await;
        }
    }
}
