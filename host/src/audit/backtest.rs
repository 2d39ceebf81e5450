//! Taking the ledger's proposals through another manifest, in the order in which they were decided.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use proviso_policy::backtest::{Backtest, Finding, PastDecision, PastRun};
use proviso_policy::value::{Access, document};
use proviso_policy::{Grounds, Policy, Proposal, Proposed, Review, Window};
use proviso_store::ledger::{self, Event, Line, Scan};
use proviso_store::{Reader, damaged};
use tokio::sync::mpsc;

use crate::Error;
use crate::project::{Project, Source};

/// How much longer than a window a share may have counted, since a hold reserves it first.
const LEAD: Duration = Duration::from_secs(7 * 24 * 3600);

/// What one entry has to be taken for, when its turn comes.
enum Step {
    Decide {
        run: Arc<PastRun>,
        proposal: Arc<Proposal>,
        grounds: Option<Box<Grounds>>,
        /// What was proposed, if it was refused before there were any grounds.
        sent: Option<Proposed>,
        reviews: Vec<Review>,
    },
    Settle(Arc<PastRun>, Arc<Proposal>),
    End(Arc<PastRun>),
}

/// `found` is told of each proposal that was first decided at or after `since`.
pub(crate) async fn backtest(
    source: Source,
    since: Option<Timestamp>,
    mut found: impl FnMut(&Proposal, Finding),
) -> Result<(), Error> {
    let reader = super::open_ledger(source.clone()).await?;
    let policy = Project::with(source.clone(), |project| {
        Ok(project.check(project.location(Access::Read)?)?.current())
    })
    .await?;
    let agent = policy.settings.agent.name.to_string();
    let scan = Scan::new(&agent, since.and_then(|since| since.checked_sub(memory(&policy)?).ok()));
    let mut queue = Queue {
        source,
        reader,
        agent,
        policies: HashMap::new(),
        steps: BTreeMap::new(),
        count: 0,
        run: None,
    };
    let (batches, mut received) = mpsc::channel::<Vec<(Timestamp, Step)>>(4);
    // Reading and deciding take about as long, so each has a thread.
    let reading = tokio::task::spawn_blocking(move || {
        tokio::runtime::Handle::current()
            .block_on(queue.read(scan, batches))
            .map(|()| queue.policies)
    });

    let mut backtest = Backtest::new(policy);
    while let Some(batch) = received.recv().await {
        for (at, step) in batch {
            match step {
                Step::Settle(run, proposal) => backtest.settle(&run, &proposal, at),
                Step::End(run) => backtest.end_run(&run.id),
                Step::Decide { run, proposal, grounds, sent, reviews } => {
                    let past = PastDecision {
                        run: &run,
                        proposal: &proposal,
                        grounds: grounds.map(|grounds| *grounds),
                        sent,
                        reviews: &reviews,
                    };
                    match since.is_none_or(|since| at >= since) {
                        true => found(&proposal, backtest.decide(&past)),
                        false => backtest.take_as_it_was(&past),
                    }
                }
            }
        }
    }
    reading.await.map_err(|_| Error::crashed())?.map(drop)
}

/// How far back a proposal can bear on a later one. None if there is no limit.
fn memory(policy: &Policy) -> Option<Duration> {
    let windows = policy.actions.values().flat_map(|action| &action.budgets).map(|budget| {
        match budget.window {
            Window::Rolling(length) => length,
            Window::Run => Duration::ZERO,
        }
    });
    let has_keys = policy.actions.values().any(|action| action.once_per.is_some());
    (!has_keys).then(|| windows.max().unwrap_or_default().saturating_add(LEAD))
}

/// Puts entries in the order of their times. They come run by run, and no run has an entry from
/// before its own start. So whatever is older than the present run can go on.
struct Queue {
    source: Source,
    reader: Reader,
    agent: String,
    /// By the ledger's name for their text.
    policies: HashMap<String, Result<Arc<Policy>, String>>,
    steps: BTreeMap<(Timestamp, u64), Step>,
    count: u64,
    run: Option<InHand>,
}

struct InHand {
    run: Arc<PastRun>,
    /// How many of its proposals have been seen.
    proposals: usize,
    reviews: Vec<Review>,
    last: Timestamp,
}

impl Queue {
    async fn read(
        &mut self,
        mut scan: Scan,
        batches: mpsc::Sender<Vec<(Timestamp, Step)>>,
    ) -> Result<(), Error> {
        loop {
            let lines;
            (lines, scan) = self.reader.read(move |db| Ok((scan.next(db)?, scan))).await?;
            let until = match &lines {
                Some(lines) => lines
                    .last()
                    .and_then(|(run, _)| ledger::started_at(run))
                    .unwrap_or(Timestamp::MIN),
                None => Timestamp::MAX,
            };
            for (run, line) in lines.into_iter().flatten() {
                self.add(run, line).await?;
            }
            let later = self.steps.split_off(&(until, 0));
            let ready = std::mem::replace(&mut self.steps, later)
                .into_iter()
                .map(|((at, _), step)| (at, step));
            if batches.send(ready.collect()).await.is_err() || until == Timestamp::MAX {
                return Ok(());
            }
        }
    }

    async fn add(&mut self, id: String, mut line: Line) -> Result<(), Error> {
        let (at, data): (Timestamp, _) = (line.at.parse().map_err(damaged)?, line.data.take());
        if let Some(InHand { run, last, .. }) = self.run.take_if(|current| *current.run.id != *id) {
            self.push(last, Step::End(run));
        }
        match (line.parse()?.event, &mut self.run) {
            (Event::Start(started), None) if started.name == self.agent => {
                let Some(name) = data else { return Ok(()) };
                let policy = self.policy(name).await?;
                let run = Arc::new(PastRun {
                    id: id.into(),
                    policy,
                    caller: started.caller.to_string(),
                    now: started.now,
                });
                self.run = Some(InHand { run, proposals: 0, reviews: Vec::new(), last: at });
            }
            (Event::Review(review), Some(current)) => current.reviews.push(review),
            (Event::Proposal(proposal), Some(current)) => {
                let number = proposal
                    .id
                    .rsplit('.')
                    .next()
                    .and_then(|number| number.parse().ok())
                    .unwrap_or(0);
                let (run, at) = (current.run.clone(), at.max(current.last));
                let step = match number > current.proposals {
                    true => {
                        let grounds = data.as_deref().and_then(|data| document::record(data).ok());
                        let sent = data.filter(|_| grounds.is_none());
                        let sent = sent.as_deref().and_then(Proposed::as_recorded);
                        let reviews = std::mem::take(&mut current.reviews);
                        Step::Decide { run, proposal, grounds, sent, reviews }
                    }
                    false => Step::Settle(run, proposal),
                };
                (current.proposals, current.last) = (number.max(current.proposals), at);
                self.push(at, step);
            }
            _ => {}
        }
        Ok(())
    }

    fn push(&mut self, at: Timestamp, step: Step) {
        self.count += 1;
        self.steps.insert((at, self.count), step);
    }

    async fn policy(&mut self, name: String) -> Result<Result<Arc<Policy>, String>, Error> {
        if let Some(known) = self.policies.get(&name) {
            return Ok(known.clone());
        }
        let wanted = name.clone();
        let record = self.reader.read(move |db| ledger::policy_text(db, wanted)).await?;
        let loaded =
            Project::with(self.source.clone(), move |project| project.recorded(&record, true))
                .await;
        let loaded = loaded
            .map(Arc::new)
            .map_err(|error| error.to_string().lines().next().unwrap_or_default().to_owned());
        Ok(self.policies.entry(name).or_insert(loaded).clone())
    }
}
