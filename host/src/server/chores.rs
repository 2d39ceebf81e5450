//! Work that no request asks for. Every node does it all, and the database keeps them apart.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;

use super::Server;
use super::agent::Agent;
use crate::operate::{Controls, Operator};
use crate::{Error, Outcome};

const SECOND: Duration = Duration::from_secs(1);

/// Each has its own loop, so that a slow service cannot hold up expiry.
pub(super) fn start(server: &Arc<Server>, agent: &Arc<Agent>) {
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
    every(server, agent, "notices", SECOND, |_, agent| async move {
        if let Some(error) = agent.host().notify().await? {
            tracing::warn!(agent = agent.name, error, "a notice was not taken");
        }
        Ok(())
    });
    // So that an upload to another node is compiled before a run has to wait for that.
    every(server, agent, "compiling", SECOND, |_, agent| async move {
        let host = agent.host();
        if host.guests().uploads.is_some() && !host.gate().state().await?.builds.is_empty() {
            host.component().await?.sandbox().await?;
        }
        Ok(())
    });
    if let Some(keep) = server.keep {
        every(server, agent, "pruning", (keep / 10).clamp(SECOND, 600 * SECOND), prune);
    }
}

async fn prune(server: Arc<Server>, agent: Arc<Agent>) -> Result<(), Error> {
    let Some(before) = server.keep.and_then(|keep| Timestamp::now().checked_sub(keep).ok()) else {
        return Ok(());
    };
    let (controls, mut stopping) = (Controls::of(&agent.host()), server.stopping.subscribe());
    let operator = Operator { name: "proviso serve".to_owned(), note: None };
    // The first round may be long, and it is safe to break off.
    let removed = tokio::select! {
        removed = controls.prune(before, false, operator) => removed?,
        _ = stopping.wait_for(|stop| *stop) => return Ok(()),
    };
    if removed.runs > 0 {
        tracing::info!(
            agent = agent.name,
            runs = removed.runs,
            left = removed.left.len(),
            "pruned"
        );
    }
    Ok(())
}

async fn deliver(server: &Server, agent: &Agent) -> Result<(), Error> {
    for proposal in agent.host().deliver_outbox(false).await? {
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
        while tokio::time::timeout(period, stopping.changed()).await.is_err()
            && !agent.is_retired.load(Ordering::Relaxed)
        {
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
