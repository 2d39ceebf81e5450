//! Prometheus metrics. No label takes its value from a client or an agent, so their number is bounded.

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
    registry: Registry,
    requests: Family<Labels, Counter>,
    latency: Family<Labels, Histogram>,
    runs: Family<Labels, Counter>,
    running: Family<Labels, Gauge>,
    proposals: Family<Labels, Counter>,
    reloads: Family<Labels, Counter>,
    holds: Family<Labels, Gauge>,
    outbox: Family<Labels, Gauge>,
}

/// What one agent has waiting, on all nodes together.
pub(super) struct Backlog {
    pub holds: i64,
    pub outbox: i64,
    pub in_doubt: i64,
}

impl Metrics {
    pub fn new() -> Self {
        let buckets: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 2.5, 14));
        let mut all = Self {
            registry: Registry::with_prefix("proviso"),
            requests: Family::default(),
            latency: Family::new_with_constructor(buckets),
            runs: Family::default(),
            running: Family::default(),
            proposals: Family::default(),
            reloads: Family::default(),
            holds: Family::default(),
            outbox: Family::default(),
        };
        let registry = &mut all.registry;
        registry.register("http_requests", "Requests answered", all.requests.clone());
        registry.register("http_request_seconds", "Time to answer", all.latency.clone());
        registry.register("runs", "Runs ended, without repeats", all.runs.clone());
        registry.register("running", "Runs in hand", all.running.clone());
        registry.register("proposals", "Outcomes given", all.proposals.clone());
        registry.register("reloads", "Reloads of a manifest", all.reloads.clone());
        registry.register("holds", "Proposals that wait for a person", all.holds.clone());
        registry.register("outbox", "Proposals with HTTP effects unsettled", all.outbox.clone());
        all
    }

    pub fn request(&self, route: &str, status: u16, took: Duration) {
        let mut labels = vec![("route", route.to_owned())];
        self.latency.get_or_create(&labels).observe(took.as_secs_f64());
        labels.push(("status", status.to_string()));
        self.requests.get_or_create(&labels).inc();
    }

    pub fn run(&self, agent: &Agent, run: &Run) {
        if !run.repeated {
            self.runs.get_or_create(&labels(agent, "status", run.status)).inc();
            run.proposals.iter().for_each(|proposal| self.proposal(agent, proposal));
        }
    }

    pub fn proposal(&self, agent: &Agent, proposal: &Proposal) {
        self.proposals.get_or_create(&labels(agent, "outcome", proposal.outcome)).inc();
    }

    pub fn reloaded(&self, agent: &Agent, ok: bool) {
        self.reloads
            .get_or_create(&labels(agent, "result", if ok { "ok" } else { "failed" }))
            .inc();
    }

    /// With no backlog, because the database is down, those gauges keep their last values.
    pub fn sample(&self, agent: &Agent, backlog: Option<Backlog>) {
        let name = vec![("agent", agent.name.clone())];
        self.running.get_or_create(&name).set(agent.running() as i64);
        if let Some(Backlog { holds, outbox, in_doubt }) = backlog {
            self.holds.get_or_create(&name).set(holds);
            self.outbox.get_or_create(&labels(agent, "state", "queued")).set(outbox - in_doubt);
            self.outbox.get_or_create(&labels(agent, "state", "in-doubt")).set(in_doubt);
        }
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &self.registry);
        text
    }
}

fn labels(agent: &Agent, name: &'static str, value: impl ToString) -> Labels {
    vec![("agent", agent.name.clone()), (name, value.to_string())]
}
