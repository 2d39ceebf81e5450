//! Work that no request asks for. Every node does it all, and the database keeps them apart.

use std::sync::Arc;
use std::time::Duration;

use super::Server;
use super::agent::Agent;
use crate::Error;
use crate::Outcome;

const SECOND: Duration = Duration::from_secs(1);

/// Each has its own loop, so that a slow service cannot hold up expiry.
pub(super) fn start(server: &Arc<Server>) {
    for agent in server.agents.values() {
        every(server, agent, "expiry", SECOND, |_, agent| async move {
            let host = agent.host();
            Ok(proviso_gate::expire(host.gate(), host.gate().clock.now()).await?)
        });
        every(server, agent, "checkpoint", 10 * SECOND, |_, agent| agent.host().close());
        // A round waits for its slowest service, so the next does not wait for it.
        every(server, agent, "delivery", SECOND, |server, agent| async move {
            let in_hand = server.stopping.subscribe();
            tokio::spawn(async move {
                report(&agent, "delivery", deliver(&server, &agent).await);
                drop(in_hand);
            });
            Ok(())
        });
    }
}

async fn deliver(server: &Server, agent: &Agent) -> Result<(), Error> {
    for proposal in agent.host().deliver().await? {
        if proposal.outcome != Outcome::Pending {
            server.metrics.proposal(agent, &proposal);
            let (id, outcome) = (&proposal.id, proposal.outcome);
            tracing::info!(agent = agent.name, proposal = id, %outcome, "delivered");
        }
    }
    Ok(())
}

fn every<F: Future<Output = Result<(), Error>> + Send + 'static>(
    server: &Arc<Server>,
    agent: &Arc<Agent>,
    name: &'static str,
    period: Duration,
    chore: fn(Arc<Server>, Arc<Agent>) -> F,
) {
    let (server, agent, mut stopping) =
        (server.clone(), agent.clone(), server.stopping.subscribe());
    tokio::spawn(async move {
        while tokio::time::timeout(period, stopping.changed()).await.is_err() {
            let done = tokio::spawn(chore(server.clone(), agent.clone())).await;
            report(&agent, name, done.unwrap_or_else(|_| Err(Error::crashed())));
        }
    });
}

pub(super) fn report(agent: &Agent, chore: &str, done: Result<(), Error>) {
    if let Err(error) = done {
        tracing::error!(agent = agent.name, chore, %error, "background work failed");
    }
}
