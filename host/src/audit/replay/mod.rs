//! Replay: the same component on the recorded answers, and each decision again on its recorded
//! facts. It is handed no writer, no model and no service, so it can perform nothing.

mod decisions;
mod playback;

use std::collections::HashMap;
use std::sync::Arc;

use proviso_policy::Policy;
use proviso_policy::value::{clip, sha256};
use proviso_sandbox::Start;
use proviso_store::ledger::{self, Entry, Event, Started};
use proviso_store::sessions::History;
use proviso_store::{Reader, components, damaged};
use serde::Serialize;

use crate::project::{Component, Project, Source};
use crate::run::guest_request;
use crate::{Error, ErrorKind};

#[derive(Debug, Serialize)]
pub(crate) struct Replayed {
    pub run: String,
    pub identical: bool,
    /// The agent's calls that were compared, and the decisions.
    pub calls: usize,
    pub decisions: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<String>,
}

/// `id` may be `last`. An agent that `source` names stands in for the recorded one.
pub(crate) async fn replay(source: Source, id: String) -> Result<Replayed, Error> {
    let reader = super::open_ledger(source.clone()).await?;
    let (id, entries) = reader
        .read(move |db| {
            let (id, mut entries) = (ledger::find_run(db, &id)?, Vec::new());
            ledger::lines(db, &id, true, |line| line.parse().map(|entry| entries.push(entry)))?;
            Ok((id, entries))
        })
        .await?;
    let Some(Event::Start(started)) = entries.first().map(|entry| &entry.event) else {
        return Err(Error::new(
            ErrorKind::NotFound,
            format!("there is no run `{}` in the ledger", clip(&id, 64)),
        ));
    };

    if entries.iter().any(|entry| matches!(entry.event, Event::Operation(_))) {
        return Err(Error::input(format!(
            "{id} is an operation, so there is nothing to replay: `proviso show` has it"
        )));
    }

    let as_then = repeat(&source, &reader, &id, started, &entries, true).await?;
    if as_then.identical {
        return Ok(as_then);
    }
    // The schema that is recorded is the one that the host started with. It may have followed a change.
    let as_today = repeat(&source, &reader, &id, started, &entries, false).await;
    Ok(as_today.ok().filter(|replayed| replayed.identical).unwrap_or(as_then))
}

async fn repeat(
    source: &Source,
    reader: &Reader,
    id: &str,
    started: &Started,
    entries: &[Entry],
    as_then: bool,
) -> Result<Replayed, Error> {
    let mut policies = HashMap::new();
    for text in entries.iter().filter_map(decisions::policy_text) {
        let record = text.to_owned();
        let policy =
            Project::with(source.clone(), move |project| project.recorded(&record, as_then));
        policies.insert(sha256(text), Arc::new(policy.await?));
    }
    let policy = entries
        .first()
        .and_then(decisions::policy_text)
        .and_then(|text| policies.get(&sha256(text)));
    let policy = policy
        .filter(|policy| policy.hash == started.policy)
        .ok_or_else(|| damaged("the run's policy is missing"))?;
    let (calls, mut difference) = rerun(source.clone(), reader, policy, started, entries).await?;
    let (decisions, redecided) = decisions::repeat(id, started, entries, &policies)?;
    difference = difference.or(redecided);
    Ok(Replayed {
        run: id.to_owned(),
        identical: difference.is_none(),
        calls,
        decisions,
        difference,
    })
}

async fn rerun(
    source: Source,
    reader: &Reader,
    policy: &Arc<Policy>,
    started: &Started,
    entries: &[Entry],
) -> Result<(usize, Option<String>), Error> {
    let Some(agent) = &started.agent else { return Ok((0, None)) };
    let (is_named, recorded, hash) =
        (source.agent.is_some(), policy.clone(), agent.component.clone());
    let (name, wanted) = (started.name.clone(), hash.clone());
    let kept =
        reader.read(move |db| components::find(db, &name, &wanted)).await?.filter(|_| !is_named);
    let component = Project::with(source, move |project| {
        Ok(Arc::new(match kept {
            Some(bytes) => Component::of_bytes(bytes.into(), &recorded.settings),
            None => project.agent().for_replay(&recorded.settings, hash),
        }))
    });
    let sandbox = component.await?.sandbox().await?;
    if sandbox.sha256 != agent.component && !is_named {
        let why = format!(
            "the run's component was {:.12}, and the manifest's is {:.12}: name the one to replay with --agent",
            agent.component, sandbox.sha256
        );
        return Err(Error::new(ErrorKind::Agent, why));
    }
    let given = agent.clone();
    let history = reader.read(move |db| History::as_given(db, &given)).await?;
    let request =
        guest_request(started, &agent.input, &history, &policy.settings.agent.config, None);
    let mut seed = [0; 32];
    hex::decode_to_slice(&agent.seed, &mut seed).map_err(damaged)?;
    Ok(playback::play(&sandbox, Start { request, now: started.now, seed }, policy, entries).await)
}
