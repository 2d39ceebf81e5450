//! Prometheus metrics. No label takes its value from a client or an agent, so their number is bounded.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::agent::Agent;
use crate::Proposal;
use crate::Run;

type Labels = Vec<(&'static str, String)>;

pub(super) struct Metrics {
    requests: Family<Labels, Counter>,
    latency: Family<Labels, Histogram>,
    /// By the agent's name, so that a token is shown only those of its own agents.
    agents: Mutex<HashMap<String, Figures>>,
}

type Figures = HashMap<(Figure, Labels), u64>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Figure {
    Runs,
    Proposals,
    Reloads,
    Running,
    Holds,
    Outbox,
}

const COUNTERS: [(Figure, &str, &str); 3] = [
    (Figure::Runs, "runs", "Runs ended, without repeats"),
    (Figure::Proposals, "proposals", "Outcomes given"),
    (Figure::Reloads, "reloads", "Reloads of a manifest"),
];

const GAUGES: [(Figure, &str, &str); 3] = [
    (Figure::Running, "running", "Runs in hand"),
    (Figure::Holds, "holds", "Proposals that wait for a person"),
    (Figure::Outbox, "outbox", "Proposals with HTTP effects unsettled"),
];

/// What one agent has waiting, on all nodes together.
pub(super) struct Backlog {
    pub holds: i64,
    pub outbox: i64,
    pub in_doubt: i64,
}

impl Metrics {
    pub fn new() -> Self {
        let buckets: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 2.5, 14));
        Self {
            requests: Family::default(),
            latency: Family::new_with_constructor(buckets),
            agents: Mutex::default(),
        }
    }

    pub fn request(&self, route: &str, status: u16, took: Duration) {
        let mut labels = vec![("route", route.to_owned())];
        self.latency.get_or_create(&labels).observe(took.as_secs_f64());
        labels.push(("status", status.to_string()));
        self.requests.get_or_create(&labels).inc();
    }

    pub fn run(&self, agent: &Agent, run: &Run) {
        if !run.repeated {
            self.count(agent, Figure::Runs, ("status", run.status.to_string()));
            run.proposals.iter().for_each(|proposal| self.proposal(agent, proposal));
        }
    }

    pub fn proposal(&self, agent: &Agent, proposal: &Proposal) {
        self.count(agent, Figure::Proposals, ("outcome", proposal.outcome.to_string()));
    }

    pub fn reloaded(&self, agent: &Agent, ok: bool) {
        self.count(agent, Figure::Reloads, ("result", if ok { "ok" } else { "failed" }.to_owned()));
    }

    /// With no backlog, because the database is down, those gauges keep their last values.
    pub fn sample(&self, agent: &Agent, backlog: Option<Backlog>) {
        let mut agents = self.agents();
        let figures = agents.entry(agent.name.clone()).or_default();
        figures.insert((Figure::Running, Vec::new()), agent.running() as u64);
        if let Some(Backlog { holds, outbox, in_doubt }) = backlog {
            let state = |state: &str| (Figure::Outbox, vec![("state", state.to_owned())]);
            figures.insert((Figure::Holds, Vec::new()), holds as u64);
            figures.insert(state("queued"), (outbox - in_doubt) as u64);
            figures.insert(state("in-doubt"), in_doubt as u64);
        }
    }

    /// The node's own metrics, and those of these agents.
    pub fn text(&self, shown: &[&Agent]) -> String {
        let mut registry = Registry::with_prefix("proviso");
        registry.register("http_requests", "Requests answered", self.requests.clone());
        registry.register("http_request_seconds", "Time to answer", self.latency.clone());
        for (figure, name, help) in COUNTERS {
            let family = Family::<Labels, Counter>::default();
            for (labels, value) in self.values(shown, figure) {
                family.get_or_create(&labels).inc_by(value);
            }
            registry.register(name, help, family);
        }
        for (figure, name, help) in GAUGES {
            let family = Family::<Labels, Gauge>::default();
            for (labels, value) in self.values(shown, figure) {
                family.get_or_create(&labels).set(value as i64);
            }
            registry.register(name, help, family);
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &registry);
        text
    }

    fn count(&self, agent: &Agent, figure: Figure, label: (&'static str, String)) {
        let mut agents = self.agents();
        *agents.entry(agent.name.clone()).or_default().entry((figure, vec![label])).or_default() +=
            1;
    }

    fn values(&self, shown: &[&Agent], wanted: Figure) -> Vec<(Labels, u64)> {
        let (agents, mut values) = (self.agents(), Vec::new());
        for agent in shown {
            for ((figure, labels), value) in agents.get(&agent.name).into_iter().flatten() {
                if *figure == wanted {
                    values.push(([&[("agent", agent.name.clone())], &labels[..]].concat(), *value));
                }
            }
        }
        values
    }

    fn agents(&self) -> MutexGuard<'_, HashMap<String, Figures>> {
        self.agents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
