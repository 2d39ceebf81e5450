//! Lists of runs, holds and the outbox. Each condition of a filter has an index that gives run ids
//! in order, and a search steps through them together, leaping to whichever is furthest on.

use std::collections::VecDeque;

use jiff::Timestamp;
use proviso_policy::{Outcome, Proposal};
use serde_json::Value as Json;

use super::ids::{self, LAST, past, run_of};
use super::index::{self, OPERATION, arg_text, term};
use crate::connection::Arg;
use crate::turn::Format;
use crate::{Result, Snapshot, tables};

/// A page looks at no more runs than this.
const MAX_STEPS: usize = 10_000;

/// How many ids an index gives at once.
const BATCH: usize = 64;

/// All of its conditions have to hold, and those on a proposal have to hold of the same one.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Each field, and its value as text.
    pub caller: Vec<(String, String)>,
    pub action: Option<String>,
    pub outcome: Option<Outcome>,
    pub args: Vec<(String, String)>,
    /// These two bound the start of the run.
    pub since: Option<Timestamp>,
    pub before: Option<Timestamp>,
    /// Only what operators did.
    pub operations: bool,
}

impl Filter {
    pub fn admits_caller(&self, caller: &Json) -> bool {
        self.caller
            .iter()
            .all(|(name, text)| !caller[name].is_null() && index::text_of(&caller[name]) == *text)
    }

    pub fn admits(&self, proposal: &Proposal) -> bool {
        let has = |(name, text): &(String, String)| {
            index::arg_values(&proposal.args).any(|arg| arg == (name, arg_text(text)))
        };
        self.action.as_ref().is_none_or(|action| *action == proposal.action)
            && self.outcome.is_none_or(|outcome| outcome == proposal.outcome)
            && self.args.iter().all(has)
    }

    /// How many of its conditions are on a proposal.
    pub fn on_proposals(&self) -> usize {
        usize::from(self.action.is_some()) + usize::from(self.outcome.is_some()) + self.args.len()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Among {
    /// Newest first. The others are oldest first.
    Runs,
    Holds,
    Outbox,
}

#[derive(Clone, Debug)]
pub struct Search {
    /// None for all the agents of the database.
    pub agent: Option<String>,
    pub among: Among,
    pub filter: Filter,
}

pub struct Page<T> {
    pub items: Vec<T>,
    /// Where the next page starts. A page can be short, and still have one.
    pub next: Option<String>,
}

impl Search {
    /// The indexes have only short hashes, so they narrow the search and `load` decides. It gives
    /// what a run has to list, each with its id.
    pub fn page<T>(
        &self,
        db: &mut Snapshot<'_>,
        cursor: Option<&str>,
        limit: usize,
        mut load: impl FnMut(&mut Snapshot<'_>, &str) -> Result<Vec<(String, T)>>,
    ) -> Result<Page<T>> {
        let mut page = Page { items: Vec::new(), next: None };
        if !tables::exist(db)? {
            return Ok(page);
        }
        let (mut indexes, mut span, mut last) = (self.indexes(db)?, self.span(cursor), None);
        for _ in 0..MAX_STEPS {
            let mut heads = Vec::new();
            for index in &mut indexes {
                let Some(head) = index.first(db, &span)? else { return Ok(page) };
                span.start_at(&head);
                heads.push(head);
            }
            heads.dedup();
            let [run] = &heads[..] else { continue };
            let is_new = |(id, _): &(String, T)| {
                span.is_newest_first || cursor.is_none_or(|cursor| **id > *cursor)
            };
            for (id, item) in load(db, run)?.into_iter().filter(is_new) {
                if page.items.len() == limit {
                    return Ok(Page { next: last, ..page });
                }
                page.items.push(item);
                last = Some(id);
            }
            span.start_after(run);
        }
        Ok(Page { next: Some(if span.is_newest_first { span.high } else { span.low }), ..page })
    }

    fn span(&self, cursor: Option<&str>) -> Span {
        let mut span = Span {
            low: self.filter.since.map(ids::first_at).unwrap_or_default(),
            high: self.filter.before.map_or_else(|| LAST.to_owned(), ids::first_at),
            is_newest_first: self.among == Among::Runs,
        };
        match cursor {
            Some(cursor) if span.is_newest_first => span.high = span.high.min(cursor.to_owned()),
            Some(cursor) => span.low = span.low.max(run_of(cursor).to_owned()),
            None => {}
        }
        span
    }

    fn indexes(&self, db: &mut Snapshot<'_>) -> Result<Vec<Index>> {
        let (filter, is_indexed) = (&self.filter, tables::format(db)? != Format::One);
        let table = match self.among {
            Among::Runs => "proviso_runs",
            Among::Holds => "proviso_holds",
            Among::Outbox => "proviso_outbox",
        };
        let agent = self.agent.as_ref().filter(|_| is_indexed);
        let mut indexes = vec![match agent {
            Some(agent) => Index::of_texts(table, "agent = ?3", &[agent]),
            None => Index::of_texts(table, index::is_present(db)?, &[]),
        }];
        if is_indexed {
            let callers = filter.caller.iter().map(|(name, text)| term(name, text));
            indexes
                .extend(callers.map(|term| Index::of_term("proviso_callers", "caller = ?3", term)));
            let args = filter.args.iter().map(|(name, text)| term(name, &arg_text(text)));
            let args = args.chain(filter.operations.then_some(OPERATION));
            indexes.extend(args.map(|term| Index::of_term("proviso_args", "arg = ?3", term)));
        }
        if let Some(agent) = agent {
            let conditions = [
                ("agent = ?3 AND action = ?4", filter.action.clone()),
                ("agent = ?3 AND outcome = ?4", filter.outcome.map(|outcome| outcome.to_string())),
            ];
            for (test, value) in conditions {
                indexes.extend(
                    value.map(|value| Index::of_texts("proviso_proposals", test, &[agent, &value])),
                );
            }
        }
        Ok(indexes)
    }
}

/// The ids that are still to be looked at: from `low`, and below `high`.
struct Span {
    low: String,
    high: String,
    is_newest_first: bool,
}

impl Span {
    fn start_at(&mut self, run: &str) {
        if self.is_newest_first { self.high = past(run) } else { self.low = run.to_owned() }
    }

    fn start_after(&mut self, run: &str) {
        if self.is_newest_first { self.high = run.to_owned() } else { self.low = past(run) }
    }

    fn has(&self, run: &str) -> bool {
        *self.low <= *run && *run < *self.high
    }
}

#[derive(Default)]
struct Index {
    table: &'static str,
    column: &'static str,
    /// Its values start at `?3`.
    test: &'static str,
    texts: Vec<String>,
    term: Option<i64>,
    /// Runs that it has given, and that have not been passed.
    ahead: VecDeque<String>,
    has_ended: bool,
}

impl Index {
    fn of_texts(table: &'static str, test: &'static str, texts: &[&String]) -> Self {
        Self {
            table,
            column: "id",
            test,
            texts: texts.iter().copied().cloned().collect(),
            ..Self::default()
        }
    }

    fn of_term(table: &'static str, test: &'static str, term: i64) -> Self {
        Self { table, column: "run", test, term: Some(term), ..Self::default() }
    }

    fn first(&mut self, db: &mut Snapshot<'_>, span: &Span) -> Result<Option<String>> {
        while self.ahead.pop_front_if(|run| !span.has(run)).is_some() {}
        if self.ahead.is_empty() && !self.has_ended {
            let (Self { table, column, test, .. }, order) =
                (&*self, if span.is_newest_first { "DESC" } else { "ASC" });
            let select = format!(
                "SELECT {column} FROM {table} WHERE {test} AND {column} >= ?1 AND {column} < ?2 ORDER BY {column} {order} LIMIT {BATCH}"
            );
            let texts =
                [&span.low, &span.high].into_iter().chain(&self.texts).map(|text| Arg::Text(text));
            let rows = db.own(&select, &Vec::from_iter(texts.chain(self.term.map(Arg::Int))))?;
            self.has_ended = rows.len() < BATCH;
            self.ahead = rows.iter().map(|row| run_of(row.text(0)).to_owned()).collect();
        }
        Ok(self.ahead.front().cloned())
    }
}
