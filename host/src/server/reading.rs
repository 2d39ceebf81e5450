//! One agent's part of the database, a page at a time. The API and the console both read it here.

use proviso_gate::Undelivered;
use proviso_policy::value::clip;
use proviso_store::ledger::{self, Link, RunRecord};
use proviso_store::{Snapshot, holds, outbox};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::agent::Agent;
use super::metrics::Backlog;
use super::problem::{Kind, Problem};
use crate::audit::Summary;
use crate::{Hold, Outcome, Run};

/// A page of a search looks at no more runs than this many batches have.
const BATCHES: usize = 20;
const BATCH: i64 = 500;

/// A page of entries ends once it has this much.
const PAGE_BYTES: usize = 4 << 20;

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// The most items to give.
    #[param(minimum = 1, maximum = 200, default = 50)]
    pub limit: Option<u32>,
}

impl Paging {
    fn limit(&self) -> Result<usize, Problem> {
        match self.limit.unwrap_or(50) {
            limit @ 1..=200 => Ok(limit as usize),
            _ => Err(Problem::new(Kind::Input, "`limit` must be from 1 to 200")),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page, or null on the last.
    #[schema(required)]
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// From up to one item more than the limit.
    fn cut(mut items: Vec<T>, limit: usize, cursor: impl Fn(&T) -> String) -> Self {
        let has_more = items.len() > limit;
        items.truncate(limit);
        Self { next: items.last().filter(|_| has_more).map(cursor), items }
    }
}

impl Agent {
    pub async fn holds(&self, paging: Paging) -> Result<Page<Hold>, Problem> {
        let (limit, after) = (paging.limit()?, paging.cursor.unwrap_or_default());
        let host = self.host();
        let holds = host.holds_at(host.gate().clock.now(), after, limit as i64 + 1).await?;
        Ok(Page::cut(holds, limit, |hold| hold.proposal.id.clone()))
    }

    pub async fn outbox(&self, paging: Paging) -> Result<Page<Undelivered>, Problem> {
        let (limit, after) = (paging.limit()?, paging.cursor.unwrap_or_default());
        let rows = self.host().outbox(after, limit as i64 + 1).await?;
        Ok(Page::cut(rows, limit, |row| row.id.clone()))
    }

    pub async fn backlog(&self) -> Result<Backlog, Problem> {
        let name = self.name.clone();
        self.read(move |db| {
            let (outbox, in_doubt) = outbox::count(db, &name)?;
            Ok(Backlog { holds: holds::count(db, &name)?, outbox, in_doubt })
        })
        .await
    }

    /// Newest first.
    pub async fn runs(
        &self,
        text: &str,
        outcome: Option<Outcome>,
        paging: Paging,
    ) -> Result<Page<Summary>, Problem> {
        if text.len() > 256 {
            return Err(Problem::new(
                Kind::Input,
                "the text to search for may be at most 256 bytes",
            ));
        }
        // As the ledger's JSON spells it.
        let quoted = serde_json::Value::from(text).to_string();
        let search = Search {
            agent: self.name.clone(),
            text: quoted[1..quoted.len() - 1].to_owned(),
            outcome,
        };
        let limit = paging.limit()?;
        self.read(move |db| search.page(db, paging.cursor, limit)).await
    }

    pub async fn run(&self, id: &str) -> Result<Run, Problem> {
        self.read_run(id, |db, id| Ok(Run::recorded(id, RunRecord::load(db, id)?))).await
    }

    pub async fn entries(&self, id: &str, paging: Paging) -> Result<Page<Link>, Problem> {
        let (limit, after) =
            (paging.limit()?, paging.cursor.map_or(Ok(0), |cursor| cursor.parse()));
        let after =
            after.map_err(|_| Problem::new(Kind::Input, "`cursor` is not the `next` of a page"))?;
        self.read_run(id, move |db, id| {
            let (mut page, mut bytes) = (Page::<Link> { items: Vec::new(), next: None }, 0);
            ledger::links(db, id, after, |link| {
                let is_full = page.items.len() == limit || bytes > PAGE_BYTES;
                if is_full {
                    page.next = page.items.last().map(|last| last.seq.to_string());
                } else {
                    bytes += link.line.bytes();
                    page.items.push(link);
                }
                !is_full
            })?;
            Ok(page)
        })
        .await
    }

    /// Agents may share a database, and none sees another's runs.
    async fn read_run<T: Send + 'static>(
        &self,
        id: &str,
        job: impl FnOnce(&mut Snapshot<'_>, &str) -> proviso_store::Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        let (name, run) = (self.name.clone(), id.to_owned());
        let found = self.read(move |db| {
            let started = ledger::started(db, &run)?.filter(|started| started.name == name);
            started.map(|_| job(db, &run)).transpose()
        });
        found.await?.ok_or_else(|| {
            Problem::new(Kind::NotFound, format!("`{}` has no run `{}`", self.name, clip(id, 64)))
        })
    }
}

struct Search {
    agent: String,
    text: String,
    outcome: Option<Outcome>,
}

impl Search {
    fn page(
        &self,
        db: &mut Snapshot<'_>,
        mut before: Option<String>,
        limit: usize,
    ) -> proviso_store::Result<Page<Summary>> {
        let mut items = Vec::new();
        for _ in 0..BATCHES {
            let batch = ledger::runs_of(db, &self.agent, self.outcome, before.as_deref(), BATCH)?;
            if batch.is_empty() {
                return Ok(Page { items, next: None });
            }
            for run in batch {
                if ledger::mentions(db, &run, &self.text)? {
                    // The index only narrows the search: the run's own entry says whose it is.
                    items.extend(
                        Some(Summary::load(db, &run)?)
                            .filter(|summary| summary.agent == self.agent),
                    );
                }
                if items.len() > limit {
                    return Ok(Page::cut(items, limit, |summary| summary.run.clone()));
                }
                before = Some(run);
            }
        }
        Ok(Page { items, next: before })
    }
}
