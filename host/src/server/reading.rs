//! One agent's part of the database, a page at a time. The API and the console both read it here.

use proviso_policy::value::{clip, time, to_json_text};
use proviso_store::{Arg, Connection};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::agent::Agent;
use super::metrics::Backlog;
use super::problem::{Kind, Problem};
use crate::gate::{Hold, Outcome, Undelivered};
use crate::host::Run;
use crate::host::events::Started;
use crate::host::story::{Story, Summary};
use crate::ledger;
use crate::ledger::search::{self, Link};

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

#[derive(Serialize)]
pub(super) struct Page<T> {
    pub items: Vec<T>,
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
        let holds = self.host().holds_at(time::now(), after, limit as i64 + 1).await?;
        Ok(Page::cut(holds, limit, |hold| hold.proposal.id.clone()))
    }

    pub async fn outbox(&self, paging: Paging) -> Result<Page<Undelivered>, Problem> {
        let (limit, after) = (paging.limit()?, paging.cursor.unwrap_or_default());
        let rows = self.host().outbox(after, limit as i64 + 1).await?;
        Ok(Page::cut(rows, limit, |row| row.id.clone()))
    }

    pub async fn backlog(&self) -> Result<Backlog, Problem> {
        let name = self.name.clone();
        self.read(move |connection| {
            let rows = connection.own(
                "SELECT (SELECT count(*) FROM proviso_holds WHERE agent = ?1), count(*),
                        count(CASE WHEN state = 'in-doubt' THEN 1 END)
                 FROM proviso_outbox WHERE agent = ?1",
                &[Arg::Text(&name)],
            )?;
            let count = |column| rows.first().map_or(Ok(0), |row| row.int(column));
            Ok(Backlog { holds: count(0)?, outbox: count(1)?, in_doubt: count(2)? })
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
        // As the ledger's JSON spells them. They only narrow the search: each run is then read.
        let quoted = to_json_text(text);
        let mut needles = vec![format!(r#""name":"{}""#, self.name)];
        needles.extend((!text.is_empty()).then(|| quoted[1..quoted.len() - 1].to_owned()));
        needles.extend(outcome.map(|outcome| format!(r#""outcome":"{outcome}""#)));
        let (name, limit) = (self.name.clone(), paging.limit()?);
        let is_wanted = move |run: &Summary| {
            run.agent == name && outcome.is_none_or(|outcome| run.outcomes.contains_key(&outcome))
        };
        self.read(move |connection| {
            find_runs(connection, &needles, is_wanted, paging.cursor, limit)
        })
        .await
    }

    pub async fn run(&self, id: &str) -> Result<Run, Problem> {
        self.read_run(id, |connection, id| Ok(Story::load(connection, id)?.into_run(id))).await
    }

    pub async fn entries(&self, id: &str, paging: Paging) -> Result<Page<Link>, Problem> {
        let (limit, after) =
            (paging.limit()?, paging.cursor.map_or(Ok(0), |cursor| cursor.parse()));
        let mut after =
            after.map_err(|_| Problem::new(Kind::Input, "`cursor` is not the `next` of a page"))?;
        self.read_run(id, move |connection, id| {
            let (mut items, mut bytes) = (Vec::new(), 0);
            while let Some(link) = search::next(connection, id, after)? {
                if items.len() == limit || bytes > PAGE_BYTES {
                    return Ok(Page { items, next: Some(after.to_string()) });
                }
                bytes += link.entry.body.len()
                    + link.entry.data.as_ref().map_or(0, |data| data.text.len());
                after = link.seq;
                items.push(link);
            }
            Ok(Page { items, next: None })
        })
        .await
    }

    /// Agents may share a database, and none sees another's runs.
    async fn read_run<T: Send + 'static>(
        &self,
        id: &str,
        job: impl FnOnce(&mut dyn Connection, &str) -> proviso_store::Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        let (name, run) = (self.name.clone(), id.to_owned());
        let found = self.read(move |connection| {
            let started = Started::of(connection, &run)?.filter(|started| started.name == name);
            started.map(|_| job(connection, &run)).transpose()
        });
        found.await?.ok_or_else(|| {
            Problem::new(Kind::NotFound, format!("`{}` has no run `{}`", self.name, clip(id, 64)))
        })
    }
}

fn find_runs(
    connection: &mut dyn Connection,
    needles: &[String],
    is_wanted: impl Fn(&Summary) -> bool,
    mut before: Option<String>,
    limit: usize,
) -> proviso_store::Result<Page<Summary>> {
    let mut items = Vec::new();
    for _ in 0..BATCHES {
        let mut batch = ledger::runs_before(connection, before.as_deref(), BATCH)?;
        let Some((newest, oldest)) = batch.first().cloned().zip(batch.last().cloned()) else {
            return Ok(Page { items, next: None });
        };
        for needle in needles {
            let found = search::containing(connection, &oldest, &newest, needle)?;
            batch.retain(|run| found.contains(run));
        }
        for run in batch {
            items
                .extend(Some(Story::load(connection, &run)?.into_summary(&run)).filter(&is_wanted));
            if items.len() > limit {
                return Ok(Page::cut(items, limit, |summary| summary.run.clone()));
            }
        }
        before = Some(oldest);
    }
    Ok(Page { items, next: before })
}
