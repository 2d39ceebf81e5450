//! The run loop. It stands between the sandbox and the gate, and outlives the guest.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use proviso_gate::{Docket, Gate, GateError, Identity};
use proviso_policy::history::{Flags, Notes};
use proviso_policy::value::{sha256, to_json_text};
use proviso_policy::{Outcome, Proposed};
use proviso_sandbox::{Read, Sandbox, Start};
use proviso_store::history::{Past, has_gap};
use proviso_store::keys::{Claim, Key};
use proviso_store::ledger::{
    AgentStarted, Ended, Entry, Event, Journal, RunRecord, Started, Status, Usage,
};
use proviso_store::sessions::{self, History, Turn};
use proviso_store::{Writer, plain};
use tokio::sync::mpsc;

use super::grants::{Grants, Message};
use super::outcome::ended;
use super::panel::Panel;
use super::reads::Reads;
use super::request::{guest_request, random};
use super::senders::Senders;
use crate::model::Conversation;
use crate::project::Guests;
use crate::{Error, ErrorKind, Request, Run};

/// Where a run's proposals come from.
pub(super) enum Proposer {
    Agent(Arc<Sandbox>),
    Lines(Vec<Proposed>),
    /// A policy test's read, as an agent would make it. The run's output is the answer.
    Read(Read),
}

/// What a run writes to its session when it ends.
struct Session {
    name: String,
    input: String,
    newly_settled: Vec<(String, String)>,
}

/// How many proposals past the limit an agent gets an answer to, before it is stopped.
const GRACE: usize = 10;

/// How often a busy host makes a checkpoint.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Runner {
    pub gate: Gate,
    pub guests: Arc<Guests>,
    pub senders: Arc<Senders>,
    /// For the agent's runs, once its component has been read.
    agent_writer: OnceLock<Writer>,
    last_checkpoint: Mutex<Option<Instant>>,
}

impl Runner {
    pub fn new(gate: Gate, guests: Guests) -> Self {
        Self {
            gate,
            guests: Arc::new(guests),
            senders: Arc::default(),
            agent_writer: OnceLock::new(),
            last_checkpoint: Mutex::new(None),
        }
    }

    /// In a task of its own, a run reaches its last ledger entry even if nobody waits for it.
    pub async fn start(
        self: Arc<Self>,
        request: Request,
        proposer: Proposer,
    ) -> Result<Run, Error> {
        let task = tokio::spawn(async move { self.run(request, proposer).await });
        task.await.map_err(|_| Error::crashed())?
    }

    async fn run(&self, mut request: Request, proposer: Proposer) -> Result<Run, Error> {
        let (gate, policy) = (&self.gate, &self.gate.policy);
        let identity = request.identity(policy)?;
        let writer = self.writer(&proposer).filter(|_| !request.dry_run).cloned();
        if writer.is_some() {
            gate.ensure_running().await?;
        }
        let key = key(&request, &identity, &proposer);
        // A file of proposals is no turn of a conversation.
        let session = request.session.as_ref().filter(|_| matches!(proposer, Proposer::Agent(_)));
        let session =
            session.map(|id| sessions::name(&policy.settings.agent.name, &identity.caller, id));
        let mut history = self.history(session.clone()).await?;
        self.guests.load_reviewers().await?;
        if writer.is_some() && policy.can_hold() {
            proviso_gate::expire(gate, identity.now(&*gate.clock)).await?;
        }

        let (mut identity, mut earlier) = (identity, Vec::new());
        match (&key, &writer) {
            (Some(_), None) => {
                return Err(Error::input("a dry run records nothing, so it cannot have a key"));
            }
            (Some(key), Some(writer)) => match key.claim(writer).await? {
                Claim::Fresh => {}
                Claim::Misused => {
                    let why =
                        format!("the key `{}` has been used with another caller or input", key.key);
                    return Err(Error::new(ErrorKind::Conflict, why));
                }
                Claim::Removed => {
                    let why = format!(
                        "the key `{}` has been used, and its run has been removed from the ledger",
                        key.key
                    );
                    return Err(Error::new(ErrorKind::Conflict, why));
                }
                Claim::Resume(id, record) => {
                    earlier = self.leased(Some(key), self.catch_up(&id, *record)).await?.proposals;
                    identity.run = id.into();
                }
                Claim::Answered(id, record) => {
                    return Ok(Run { repeated: true, ..self.catch_up(&id, *record).await? });
                }
            },
            (None, _) => {}
        }
        let open = if earlier.is_empty() { Journal::starting } else { Journal::new };
        let mut journal = open(identity.run.clone(), writer.clone());
        (journal.observer, journal.key) = (request.observer.take(), key.clone());
        journal.past = Past::new(
            policy,
            request.case.as_deref().or(session.as_deref()).unwrap_or(&identity.run),
        );
        if let Some(past) = &mut journal.past {
            let is_seen = request.case.is_some() || matches!(proposer, Proposer::Agent(_));
            past.note(
                &self.opening(is_seen.then_some(&request.input), session.clone(), &history).await?,
            );
        }
        let mut docket = Docket::new(identity, journal);
        docket.proposals = earlier;

        let joined = session.clone().map(|name| Session {
            name,
            input: request.input.clone(),
            newly_settled: std::mem::take(&mut history.newly_settled),
        });
        let work = self.propose(&mut docket, request, proposer, session, history);
        let ended = self.leased(key.as_ref(), work).await;
        Ok(self.finish(docket, ended, key, joined).await)
    }

    fn writer(&self, proposer: &Proposer) -> Option<&Writer> {
        let writer = self.gate.writer.as_ref()?;
        Some(match proposer {
            Proposer::Agent(sandbox) => {
                self.agent_writer.get_or_init(|| writer.for_component(&sandbox.sha256))
            }
            Proposer::Lines(_) | Proposer::Read(_) => writer,
        })
    }

    /// Keeps the key's lease while `work` goes on.
    async fn leased<T>(&self, key: Option<&Key>, work: impl Future<Output = T>) -> T {
        let Some((key, writer)) = key.zip(self.gate.writer.as_ref()) else { return work.await };
        tokio::select! { output = work => output, never = key.keep(writer) => match never {} }
    }

    async fn history(&self, session: Option<String>) -> Result<History, Error> {
        let Some(session) = session else { return Ok(History::default()) };
        let (turns, limit) = (sessions::MAX_TURNS, self.gate.policy.settings.limits.message);
        let history =
            self.gate.reader.read(move |db| sessions::history(db, &session, limit)).await?;
        let too_long = || {
            format!(
                "the session has over {turns} turns or {limit} bytes (`limits.message`): start a new one"
            )
        };
        history.ok_or_else(|| Error::input(too_long()))
    }

    /// What a run starts out knowing. `input` is None if the host does not see what its proposer reads.
    async fn opening(
        &self,
        input: Option<&String>,
        session: Option<String>,
        history: &History,
    ) -> Result<Notes, Error> {
        let policy = &self.gate.policy;
        let Some(input) = input else {
            return Ok(Notes::of_flags(&[Flags::BEGUN, Flags::EXPOSED, Flags::BLIND]));
        };
        let mut notes = Notes::of_input(policy, input);
        history.news.iter().for_each(|proposal| notes.add(&Notes::of_outcome(policy, proposal)));
        if let Some(session) = session.filter(|_| !history.runs.is_empty())
            && self.gate.reader.read(move |db| has_gap(db, &session)).await?
        {
            notes.flags.set(Flags::CUT);
        }
        Ok(notes)
    }

    /// An earlier run as it stands, after another try at whatever it left pending.
    async fn catch_up(&self, id: &str, record: RunRecord) -> Result<Run, Error> {
        let (mut run, mut journal) = (Run::recorded(id, record), self.gate.journal(id));
        for proposal in
            run.proposals.iter_mut().filter(|proposal| proposal.outcome == Outcome::Pending)
        {
            if let Some(delivered) =
                proviso_gate::deliver(&self.gate, &mut journal, &proposal.id).await?
            {
                *proposal = delivered;
            }
        }
        Ok(run)
    }

    async fn propose(
        &self,
        docket: &mut Docket,
        request: Request,
        proposer: Proposer,
        session: Option<String>,
        history: History,
    ) -> Result<Ended, Error> {
        let (policy, identity, seed) = (&self.gate.policy, &docket.identity, random()?);
        let agent = match &proposer {
            Proposer::Agent(sandbox) => Some(AgentStarted {
                component: sandbox.sha256.clone(),
                input: request.input.clone(),
                seed: hex::encode(seed),
                history: history.runs.clone(),
                unsettled: (!history.runs.is_empty()).then(|| history.unsettled.clone()),
            }),
            Proposer::Lines(_) | Proposer::Read(_) => None,
        };
        let started = Started {
            caller: identity.caller.to_json(),
            now: identity.now(&*self.gate.clock),
            policy: policy.hash.clone(),
            name: policy.settings.agent.name.to_string(),
            started_by: identity.started_by.as_deref().map(str::to_owned),
            key: request.key,
            session,
            agent,
        };
        let start = Start {
            request: guest_request(
                &started,
                &request.input,
                &history,
                &policy.settings.agent.config,
                None,
            ),
            now: started.now,
            seed,
        };
        let conversation = Arc::new(Conversation::default());
        if !self.guests.reviewers.is_empty() {
            docket.reviewers = Some(Arc::new(Panel {
                guests: self.guests.clone(),
                sources: self.gate.sources(),
                conversation: conversation.clone(),
                started: started.clone(),
                input: request.input,
                history,
            }));
        }
        docket.journal.push(&Entry::new(Event::Start(started)));
        match proposer {
            Proposer::Lines(lines) => {
                for line in lines.iter().skip(docket.proposals.len()) {
                    self.gate.submit(docket, line).await?;
                }
                Ok(Ended::ok(None))
            }
            Proposer::Read(read) => {
                let reads =
                    Reads { sources: self.gate.sources(), identity: docket.identity.clone() };
                let (answer, notes) = reads.answer(&read, docket.journal.past.clone()).await;
                docket
                    .journal
                    .past
                    .iter_mut()
                    .zip(&notes)
                    .for_each(|(past, notes)| past.note(notes));
                Ok(answer.map_or_else(
                    |refusal| Ended::failure(Status::Error, refusal.message),
                    |answer| Ended::ok(Some(answer)),
                ))
            }
            Proposer::Agent(sandbox) => {
                Ok(self.run_agent(docket, &sandbox, start, conversation).await?)
            }
        }
    }

    /// The guest and the gate run side by side. A time-out drops only the guest, so a proposal
    /// that has reached the gate is always decided and reported.
    async fn run_agent(
        &self,
        docket: &mut Docket,
        sandbox: &Sandbox,
        start: Start,
        conversation: Arc<Conversation>,
    ) -> Result<Ended, GateError> {
        let (run_loop, messages) = mpsc::channel(2);
        let policy = &self.gate.policy;
        docket.deadline = Some(self.gate.clock.after(policy.settings.limits.time));
        let model = self.guests.model.clone().filter(|_| policy.settings.agent.model);
        let reads = Reads { sources: self.gate.sources(), identity: docket.identity.clone() };
        let grants = Box::new(Grants {
            reads,
            model,
            conversation: conversation.clone(),
            reviewer: None,
            run_loop,
        });
        let ((ending, used), stopped) =
            tokio::join!(sandbox.run(start, grants), self.serve(docket, messages));
        let (mut usage, of_model) = (Usage::default(), conversation.used());
        usage.fuel = used.fuel;
        usage.memory = used.memory as u64;
        usage.model_calls = of_model.calls;
        usage.input_tokens = of_model.input;
        usage.output_tokens = of_model.output;
        Ok(Ended { usage: Some(usage), ..stopped?.unwrap_or_else(|| ended(ending)) })
    }

    /// Serves the guest until it ends, or until there is a reason to stop it.
    async fn serve(
        &self,
        docket: &mut Docket,
        mut messages: mpsc::Receiver<Message>,
    ) -> Result<Option<Ended>, GateError> {
        let limit = self.gate.policy.settings.limits.proposals;
        while let Some(message) = messages.recv().await {
            match message {
                Message::Record(entry) => docket.journal.push(&entry),
                Message::Recall(reply) => _ = reply.send(docket.journal.past.clone()),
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
                docket.journal.flush().await?;
            }
        }
        Ok(None)
    }

    async fn finish(
        &self,
        mut docket: Docket,
        ended: Result<Ended, Error>,
        key: Option<Key>,
        session: Option<Session>,
    ) -> Run {
        // A keyed run that the database has failed is left as if it had crashed, to be taken up.
        let records = !docket.journal.is_dry() && (ended.is_ok() || key.is_none());
        let mut cut_short = ended.as_ref().err().map(Error::kind);
        let mut ended =
            ended.unwrap_or_else(|error| Ended::failure(Status::Error, error.to_string()));
        if records {
            let (recorded, run) = (ended.clone(), docket.identity.run.clone());
            let turn = session.as_ref().and_then(|session| {
                Turn::new(&session.input, ended.output.as_deref(), &docket.proposals).settled()
            });
            let end = docket.journal.commit(plain(move |tx| {
                key.iter().try_for_each(|key| key.close(tx))?;
                if let Some(Session { name, newly_settled, .. }) = &session {
                    newly_settled
                        .iter()
                        .try_for_each(|(run, turn)| sessions::settle(tx, name, run, turn))?;
                    turn.iter().try_for_each(|turn| sessions::end(tx, name, &run, turn))?;
                }
                Ok(((), vec![Entry::new(Event::End(recorded.clone()))]))
            }));
            match end.await {
                Ok(()) => self.checkpoint_if_due().await,
                Err(error) => {
                    let why = format!("{error}; the run's end is not in the ledger");
                    (ended.status, ended.error, cut_short) =
                        (Status::Error, Some(why), Some(ErrorKind::Database));
                }
            }
        }
        Run { cut_short, ..Run::new(&docket.identity.run, ended, docket.proposals) }
    }

    async fn checkpoint_if_due(&self) {
        let is_due = {
            let mut last = self.last_checkpoint.lock().unwrap_or_else(PoisonError::into_inner);
            last.take_if(|last| last.elapsed() > CHECKPOINT_EVERY);
            let is_due = last.is_none();
            last.get_or_insert_with(Instant::now);
            is_due
        };
        if let Some(writer) = self.gate.writer.as_ref().filter(|_| is_due) {
            // The run is durable already, and the next checkpoint takes in what this one missed.
            let _ = writer.checkpoint().await;
        }
    }
}

fn key(request: &Request, identity: &Identity, proposer: &Proposer) -> Option<Key> {
    let key = request.key.clone()?;
    let lines = match proposer {
        Proposer::Lines(lines) => {
            Some(lines.iter().map(|line| (&line.action, &line.args)).collect::<Vec<_>>())
        }
        Proposer::Agent(_) | Proposer::Read(_) => None,
    };
    Some(Key {
        key,
        binding: sha256(to_json_text(&(
            identity.caller.key(),
            &request.input,
            &request.session,
            &lines,
        ))),
        holder: identity.run.clone(),
        resumes: lines.is_some(),
    })
}
