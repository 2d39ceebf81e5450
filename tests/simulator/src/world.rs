//! The nodes, the work in hand, and the choice of what happens next.

use std::collections::BTreeMap;
use std::path::Path;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use proviso_gate::{Gate, GateError};
use proviso_policy::value::Access;
use proviso_policy::{Manifest, Outcome, Policy};
use proviso_store::ledger::Anchor;
use proviso_store::{Database, Fault, LivePolicy, Location, Reader, StoreError, Writer};
use serde_json::json;

use crate::actors::{self, Request, Told};
use crate::audit::{self, Evidence};
use crate::bank::Bank;
use crate::clock::FakeClock;
use crate::dice::Dice;
use crate::{Options, Report};

const NODES: usize = 3;
const MAX_TASKS: usize = 16;
const AUDITS: u64 = 8;

/// Each version of the policy, as edits of the manifest. None has a larger budget.
const VERSIONS: [&[(&str, &str)]; 3] =
    [&[], &[("allowed = 60", "allowed = 40")], &[("max = 600", "max = 450")]];

type Task = Pin<Box<dyn Future<Output = Told>>>;

pub struct World {
    dice: Dice,
    clock: FakeClock,
    bank: Arc<Bank>,
    database: Database,
    policies: Vec<Arc<Policy>>,
    nodes: Vec<Arc<Gate>>,
    /// Each with the node that it runs on.
    tasks: Vec<(usize, Task)>,
    /// The latest requests, which clients may send again.
    requests: Vec<Request>,
    orders: u64,
    ids: u64,
    /// The final outcomes that anyone has been told, by proposal.
    told: BTreeMap<String, Outcome>,
    anchor: Option<Anchor>,
    counts: BTreeMap<String, u64>,
    /// Whether faults have stopped.
    is_calm: bool,
}

#[derive(Clone, Copy)]
enum Step {
    Poll,
    Read,
    Commit(Option<Fault>),
    Serve,
    Wait(Duration),
    Start(Work),
    Crash,
    Reload,
}

#[derive(Clone, Copy)]
enum Work {
    Request,
    Repeat,
    Approve,
    Deny,
    Outbox,
    House,
    NewOrder,
    OwnRefund,
}

const STEPS: [(u64, Step); 20] = [
    (4500, Step::Poll),
    (900, Step::Read),
    (900, Step::Commit(None)),
    (10, Step::Commit(Some(Fault::Refused))),
    (10, Step::Commit(Some(Fault::Lost))),
    (10, Step::Commit(Some(Fault::Unanswered))),
    (500, Step::Serve),
    (600, Step::Wait(Duration::from_millis(200))),
    (25, Step::Wait(Duration::from_secs(20))),
    (8, Step::Wait(Duration::from_secs(900))),
    (170, Step::Start(Work::Request)),
    (60, Step::Start(Work::Repeat)),
    (50, Step::Start(Work::Approve)),
    (12, Step::Start(Work::Deny)),
    (50, Step::Start(Work::Outbox)),
    (15, Step::Start(Work::House)),
    (50, Step::Start(Work::NewOrder)),
    (10, Step::Start(Work::OwnRefund)),
    (15, Step::Crash),
    (5, Step::Reload),
];

impl World {
    pub fn new(options: &Options) -> Result<Self> {
        let server =
            options.postgres.as_ref().map(|url| Location::parse(url, Path::new(""))).transpose()?;
        let schema = [("schema.sql".to_owned(), include_str!("schema.sql").to_owned())];
        let database = Database::by_hand(&Location::scratch(server.as_ref(), &schema)?);
        let policies =
            VERSIONS.iter().map(|edits| load(&database, edits.iter().chain(&options.sabotage)));
        let clock = FakeClock::new();
        let mut world = Self {
            dice: Dice(options.seed),
            bank: Arc::new(Bank::new(clock.clone())),
            policies: policies.collect::<Result<_>>()?,
            clock,
            database,
            nodes: Vec::new(),
            tasks: Vec::new(),
            requests: Vec::new(),
            orders: 0,
            ids: 0,
            told: BTreeMap::new(),
            anchor: None,
            counts: BTreeMap::new(),
            is_calm: false,
        };
        world.nodes = (0..NODES).map(|_| world.open_node()).collect::<Result<_>>()?;
        Ok(world)
    }

    pub fn run(mut self, steps: u64) -> Result<Report> {
        for number in 1..=steps {
            let step = self.dice.pick(&STEPS);
            self.take(step).with_context(|| format!("at step {number}"))?;
            if number % steps.div_ceil(AUDITS) == 0 {
                self.audit(false).with_context(|| format!("after step {number}"))?;
            }
        }
        self.calm_down()?;
        self.audit(true).context("at the end")?;
        Ok(Report {
            anchor: self.anchor.context("nothing happened")?.to_string(),
            counts: self.counts,
        })
    }

    fn take(&mut self, step: Step) -> Result<()> {
        let node = self.dice.index(NODES);
        match step {
            Step::Poll if !self.tasks.is_empty() => {
                let at = self.dice.index(self.tasks.len());
                self.poll(at)?;
            }
            Step::Read => _ = self.database.turn(Access::Read, None),
            Step::Commit(fault) => {
                if self.database.turn(Access::Write, fault) {
                    self.count(
                        fault.map_or("batches".to_owned(), |fault| format!("commits {fault:?}")),
                    );
                }
            }
            Step::Serve => {
                if let Some(mood) = self.bank.serve(&mut self.dice, self.is_calm) {
                    self.count(format!("bank {mood:?}"));
                }
            }
            Step::Wait(most) => {
                self.clock.advance(Duration::from_micros(self.dice.below(most.as_micros() as u64)))
            }
            Step::Start(work) if self.tasks.len() < MAX_TASKS => self.start(node, work),
            // What it had sent to the database or to the bank still arrives.
            Step::Crash => {
                self.tasks.retain(|(on, _)| *on != node);
                self.nodes[node] = self.open_node()?;
                self.count("crashes".to_owned());
            }
            // Work in hand ends under the policy that it started with.
            Step::Reload => {
                self.nodes[node] = self.open_node()?;
                self.count("reloads".to_owned());
            }
            Step::Poll | Step::Start(_) => {}
        }
        Ok(())
    }

    fn start(&mut self, node: usize, work: Work) {
        let (gate, id) = (self.nodes[node].clone(), self.next_id());
        let task: Pin<Box<dyn Future<Output = Told>>> = match work {
            Work::Repeat if !self.requests.is_empty() => {
                let at = self.dice.index(self.requests.len());
                Box::pin(actors::apply(gate, self.requests[at].clone(), id))
            }
            Work::Request | Work::Repeat => {
                Box::pin(actors::apply(gate, self.new_request(&id), id))
            }
            Work::Approve => Box::pin(actors::decide_hold(gate, self.dice.index(3), true)),
            Work::Deny => Box::pin(actors::decide_hold(gate, self.dice.index(3), false)),
            Work::Outbox => Box::pin(actors::work_outbox(gate, self.bank.clone())),
            Work::House => Box::pin(actors::keep_house(gate)),
            Work::NewOrder => {
                self.orders += 1;
                let (order, total) = (self.orders, 100 + self.dice.below(200));
                Box::pin(actors::execute(
                    gate,
                    format!("INSERT INTO orders VALUES ({order}, 'C-{}', {total})", order % 3),
                ))
            }
            Work::OwnRefund => {
                let sql = format!(
                    "INSERT INTO refunds SELECT '{id}', '{id}', id, customer, 50, 50, 'own', 'paid', NULL FROM orders WHERE id = {}
                     AND total >= 50 + (SELECT coalesce(sum(cents), 0) FROM refunds WHERE order_id = id AND status <> 'failed')",
                    self.recent_order()
                );
                Box::pin(actors::execute(gate, sql))
            }
        };
        self.tasks.push((node, task));
    }

    fn new_request(&mut self, key: &str) -> Request {
        let order = self.recent_order();
        let lines = (0..=self.dice.below(3)).map(|line| {
            let action = self.dice.pick(&[(8, "credit"), (6, "card"), (5, "wire"), (1, "steal")]);
            let ask = json!({"request": format!("{key}/{line}"), "order": order, "cents": 1 + self.dice.below(90)});
            (action, json!({"ask": ask}).to_string())
        });
        let lines = lines.collect();
        let customer = format!("C-{}", (order + self.dice.pick(&[(19, 0), (1, 1)])) % 3);
        let request = Request { key: key.to_owned(), customer, lines };
        self.requests.insert(0, request.clone());
        self.requests.truncate(6);
        request
    }

    /// Few orders are in play at a time, so that proposals race for them.
    fn recent_order(&mut self) -> u64 {
        self.orders.saturating_sub(self.dice.below(4))
    }

    fn next_id(&mut self) -> String {
        self.ids += 1;
        format!("r{:09}", self.ids)
    }

    fn poll(&mut self, at: usize) -> Result<()> {
        let Poll::Ready(told) =
            self.tasks[at].1.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        else {
            return Ok(());
        };
        drop(self.tasks.swap_remove(at));
        for proposal in told.or_else(|error| is_expected(&error).then(Vec::new).ok_or(error))? {
            self.count(format!(
                "told {}{}",
                proposal.outcome,
                proposal.stage.map(|stage| format!(" ({stage})")).unwrap_or_default()
            ));
            if !matches!(proposal.outcome, Outcome::Held | Outcome::Pending) {
                let before = self.told.insert(proposal.id.clone(), proposal.outcome);
                ensure!(
                    before.is_none_or(|before| before == proposal.outcome),
                    "{} was {before:?}, and then {}",
                    proposal.id,
                    proposal.outcome
                );
            }
        }
        Ok(())
    }

    /// With no more faults and no new requests, all that waits has to come to an end.
    fn calm_down(&mut self) -> Result<()> {
        self.is_calm = true;
        for _ in 0..200 {
            while !self.tasks.is_empty() {
                (0..self.tasks.len()).rev().try_for_each(|at| self.poll(at))?;
                [
                    Step::Read,
                    Step::Commit(None),
                    Step::Serve,
                    Step::Wait(Duration::from_millis(50)),
                ]
                .into_iter()
                .try_for_each(|step| self.take(step))?;
            }
            let gate = self.nodes[0].clone();
            if self.finish(audit::is_quiet(&gate))? {
                return self.finish(actors::keep_house(gate)).map(drop);
            }
            self.clock.advance(Duration::from_secs(60));
            self.start(0, Work::Outbox);
            self.start(1, Work::House);
        }
        bail!("holds or requests still wait, long after the last fault")
    }

    fn audit(&mut self, is_quiet: bool) -> Result<()> {
        let evidence = Evidence {
            paid: self.bank.paid(),
            told: self.told.clone(),
            anchor: self.anchor.clone(),
            is_quiet,
        };
        let reader = self.nodes[0].reader.clone();
        let mut audit = pin!(reader.read(move |db| Ok(audit::check(db, &evidence))));
        // Only reads go on, so the bank and the books are seen at one moment.
        loop {
            if let Poll::Ready(anchor) =
                audit.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                self.anchor = anchor??;
                return Ok(());
            }
            self.database.turn(Access::Read, None);
        }
    }

    fn finish<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            if let Poll::Ready(output) = work.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                return output;
            }
            self.database.turn(Access::Read, None);
            self.database.turn(Access::Write, None);
        }
    }

    fn open_node(&mut self) -> Result<Arc<Gate>> {
        let policy = self.policies[self.dice.index(VERSIONS.len())].clone();
        let clock = Arc::new(self.clock.clone());
        let reader = Reader::open(&self.database, &policy.settings)?;
        let writer = Some(Writer::open(
            &self.database,
            &policy.settings,
            Some(&policy),
            clock.clone(),
            drop,
        )?);
        let live = Arc::new(LivePolicy::new(policy, reader));
        Ok(Arc::new(Gate::new(live, self.bank.clone(), clock, writer)))
    }

    fn count(&mut self, what: String) {
        *self.counts.entry(what).or_default() += 1;
    }
}

/// A fault that was injected, a lost lease or a lost race. Anything else is a finding.
fn is_expected(error: &anyhow::Error) -> bool {
    let is_injected = |error: &StoreError| match error {
        StoreError::InDoubt(_) | StoreError::KeyLost => true,
        other => other.to_string() == Fault::REFUSAL,
    };
    match error.downcast_ref() {
        Some(GateError::Store(error)) => is_injected(error),
        Some(GateError::Conflict(_) | GateError::NotFound(_)) => true,
        _ => error.downcast_ref().is_some_and(is_injected),
    }
}

fn load<'a>(
    database: &Database,
    edits: impl Iterator<Item = &'a (&'a str, &'a str)>,
) -> Result<Arc<Policy>> {
    let mut text = include_str!("proviso.toml").to_owned();
    for (old, new) in edits {
        ensure!(text.contains(old), "the manifest has no `{old}`");
        text = text.replace(old, new);
    }
    let manifest = Manifest::parse("proviso.toml", text, &|_| Err(String::new()))
        .map_err(|error| anyhow!(error.as_error()))?;
    let reader = Reader::open(database, &manifest.settings)?;
    let policy = manifest.check(&mut |draft| reader.describe(draft));
    policy.map(Arc::new).map_err(|errors| anyhow!(errors[0].as_error()))
}
