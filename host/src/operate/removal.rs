//! Erasing and pruning. Each run goes whole or not at all, so a kill halfway leaves only more to do.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use proviso_policy::value::clip;
use proviso_store::ledger::{self, Among, Filter, Operation, Removal, Search};
use proviso_store::{Clock, SystemClock};
use serde::Serialize;

use super::{Controls, Operator};
use crate::{Error, ErrorKind};

/// How many runs go in one transaction.
const AT_ONCE: usize = 64;

/// How long past `limits.time` a run with no end may still be going.
const GRACE: Duration = Duration::from_secs(60);

pub(crate) enum Whose {
    /// Those of every agent in the database whose caller has these fields.
    Caller(Vec<(String, String)>),
    Run(String),
}

#[derive(Default, Serialize)]
pub(crate) struct Removed {
    /// How many were removed, or in a dry run would be.
    pub runs: u64,
    /// The same, for each agent.
    pub agents: BTreeMap<String, u64>,
    pub left: Vec<Left>,
    /// How many of `runs` were operations.
    #[serde(skip)]
    operations: u64,
}

#[derive(Serialize)]
pub(crate) struct Left {
    pub run: String,
    pub reason: &'static str,
}

impl Controls {
    pub async fn erase(&self, whose: Whose, operator: Operator) -> Result<Removed, Error> {
        let (record, mut removed) = (self.recorder(operator.clone())?, Removed::default());
        match whose {
            Whose::Caller(caller) => {
                let filter = Filter { caller, ..Filter::default() };
                self.remove_all(
                    Search { agent: None, among: Among::Runs, filter },
                    &operator,
                    &mut removed,
                )
                .await?;
            }
            Whose::Run(id) => {
                let run = ledger::run_of(&id).to_owned();
                let wanted = run.clone();
                if self.reader.read(move |db| ledger::RunRecord::load(db, &wanted)).await?.entries
                    == 0
                {
                    return Err(Error::new(
                        ErrorKind::NotFound,
                        format!("there is no run `{}` in the ledger", clip(&id, 64)),
                    ));
                }
                self.remove(vec![run], &operator, &mut removed).await?;
            }
        }
        if let Some(writer) = self.writer.as_ref().filter(|_| removed.runs > 0) {
            let runs = removed.runs;
            writer.write(move |tx| record(tx, Operation::Erase { runs })).await?;
            writer.checkpoint().await?;
        }
        Ok(removed)
    }

    /// Removes the runs that started before this time: this agent's, or all agents'.
    pub async fn prune(
        &self,
        before: Timestamp,
        of_all_agents: bool,
        operator: Operator,
    ) -> Result<Removed, Error> {
        let (record, mut removed) = (self.recorder(operator.clone())?, Removed::default());
        // First, so that an anchor can be checked in full until the next prune.
        if let Some(writer) = &self.writer {
            writer.sweep(before).await?;
        }
        let filter = Filter { before: Some(before), ..Filter::default() };
        let agent = (!of_all_agents).then(|| self.agent().to_owned());
        self.remove_all(Search { agent, among: Among::Runs, filter }, &operator, &mut removed)
            .await?;
        let Some(writer) = &self.writer else { return Ok(removed) };
        self.forget_builds(before).await?;
        // Or else each record of a prune would call for another.
        if removed.runs > removed.operations {
            let runs = removed.runs;
            writer.write(move |tx| record(tx, Operation::Prune { runs, before })).await?;
        }
        writer.checkpoint().await?;
        Ok(removed)
    }

    async fn remove_all(
        &self,
        search: Search,
        operator: &Operator,
        removed: &mut Removed,
    ) -> Result<(), Error> {
        let mut cursor: Option<String> = None;
        loop {
            let search = search.clone();
            let page = self.reader.read(move |db| {
                search.page(db, cursor.as_deref(), AT_ONCE, |db, run| {
                    let started = ledger::started(db, run)?.filter(|started| {
                        search.filter.admits_caller(&started.caller)
                            && search.agent.as_ref().is_none_or(|agent| *agent == started.name)
                    });
                    Ok(Vec::from_iter(started.map(|_| (run.to_owned(), run.to_owned()))))
                })
            });
            let page = page.await?;
            self.remove(page.items, operator, removed).await?;
            match page.next {
                Some(next) => cursor = Some(next),
                None => return Ok(()),
            }
        }
    }

    async fn remove(
        &self,
        runs: Vec<String>,
        operator: &Operator,
        removed: &mut Removed,
    ) -> Result<(), Error> {
        let quiet = SystemClock
            .now()
            .checked_sub(self.settings.limits.time.saturating_add(GRACE))
            .unwrap_or(Timestamp::MIN);
        let (ids, by) = (runs.clone(), operator.name.clone());
        let found: Vec<Removal> = match &self.writer {
            _ if runs.is_empty() => Vec::new(),
            Some(writer) => {
                writer
                    .write(move |tx| {
                        ids.iter().map(|run| ledger::remove_run(tx, run, quiet, &by)).collect()
                    })
                    .await?
            }
            None => {
                self.reader
                    .read(move |db| ids.iter().map(|run| ledger::removal(db, run, quiet)).collect())
                    .await?
            }
        };
        for (run, removal) in runs.into_iter().zip(found) {
            match removal {
                Removal::Possible(record) => {
                    removed.runs += 1;
                    removed.operations += u64::from(record.operation.is_some());
                    let agent = record.started.map(|(_, started)| started.name).unwrap_or_default();
                    *removed.agents.entry(agent).or_default() += 1;
                }
                Removal::NotYet(reason) => removed.left.push(Left { run, reason }),
                Removal::Absent => {}
            }
        }
        Ok(())
    }
}
