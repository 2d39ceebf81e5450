//! One agent's part of the database, a page at a time. The API and the console both read it here.

use axum::http::StatusCode;
use proviso_gate::Undelivered;
use proviso_policy::value::clip;
use proviso_store::ledger::{self, Link, RunRecord};
use proviso_store::{Snapshot, holds, outbox};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::agent::Agent;
use super::metrics::Backlog;
use super::problem::{Kind, Problem};
use crate::audit::{Summary, list_runs};
use crate::cli::values;
use crate::run::Listing;
use crate::{Hold, Outcome, Run};

const MAX_TEXT: usize = 256;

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

impl<T> From<ledger::Page<T>> for Page<T> {
    fn from(ledger::Page { items, next }: ledger::Page<T>) -> Self {
        Self { items, next }
    }
}

/// It is only described. [`listing`] reads the query, since a key may be repeated.
#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code)]
pub(super) struct Filters {
    /// Only those with this text, in upper or lower case.
    #[param(max_length = 256)]
    q: Option<String>,
    /// Only for a caller with these fields, each as KEY=VALUE.
    caller: Option<Vec<String>>,
    /// Only with a proposal of this action.
    action: Option<String>,
    /// Only with a proposal that now has this outcome.
    outcome: Option<Outcome>,
    /// Only with a proposal that has these args, each as KEY=VALUE.
    arg: Option<Vec<String>>,
    /// Only of runs from this time on: a timestamp, a date, or an age such as 7d.
    since: Option<String>,
    /// Only of runs before this time.
    until: Option<String>,
    /// Only the runs that record what an operator did.
    operations: Option<bool>,
}

/// A key with no value is as if it were not there.
pub(super) fn listing(query: Vec<(String, String)>, paging: Paging) -> Result<Listing, Problem> {
    let mut listing =
        Listing { limit: paging.limit()?, cursor: paging.cursor, ..Listing::default() };
    for (key, value) in query.into_iter().filter(|(_, value)| !value.is_empty()) {
        let (filter, wrong) =
            (&mut listing.filter, |why: &str| Problem::new(Kind::Input, format!("`{key}`: {why}")));
        match &*key {
            "q" if value.chars().count() > MAX_TEXT => {
                return Err(Problem::new(
                    Kind::Input,
                    format!("the text to search for may be at most {MAX_TEXT} characters"),
                ));
            }
            "q" => listing.text = value,
            "caller" => filter.caller.push(values::pair(&value).map_err(wrong)?),
            "arg" => filter.args.push(values::pair(&value).map_err(wrong)?),
            "action" => filter.action = Some(value),
            "outcome" => {
                let outcome = values::outcome(&value).map_err(|why| {
                    Problem::with_status(
                        StatusCode::BAD_REQUEST,
                        Kind::Input,
                        format!("`outcome`: {why}"),
                    )
                });
                filter.outcome = Some(outcome?);
            }
            "since" => filter.since = Some(values::past(&value).map_err(wrong)?),
            "until" => filter.before = Some(values::past(&value).map_err(wrong)?),
            "operations" => {
                filter.operations = value.parse().map_err(|_| wrong("expected true or false"))?
            }
            _ => {}
        }
    }
    match listing.filter.caller.len() + listing.filter.args.len() {
        ..=16 => Ok(listing),
        _ => Err(Problem::new(Kind::Input, "a filter may have at most 16 of `caller` and `arg`")),
    }
}

impl Agent {
    pub async fn holds(&self, listing: Listing) -> Result<Page<Hold>, Problem> {
        let host = self.host();
        Ok(host.list_holds(host.gate().clock.now(), listing).await?.into())
    }

    pub async fn outbox(&self, listing: Listing) -> Result<Page<Undelivered>, Problem> {
        Ok(self.host().list_outbox(listing).await?.into())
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
    pub async fn runs(&self, listing: Listing) -> Result<Page<Summary>, Problem> {
        let name = self.name.clone();
        self.read(move |db| Ok(list_runs(db, Some(&name), &listing)?.into())).await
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
    pub async fn read_run<T: Send + 'static>(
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
