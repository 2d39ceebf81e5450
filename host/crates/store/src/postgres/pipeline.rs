//! Statements that wait to be sent together, and their answers.

use std::collections::{HashMap, HashSet};

use proviso_policy::Cap;
use proviso_policy::value::Value;
use tokio_postgres::types::Type as Pg;
use tokio_postgres::{Error, Statement};

use super::convert::Param;
use super::wire::{Answer, Request, Wire};
use crate::connection::Arg;

pub(super) const NO_CAP: Cap = Cap { rows: usize::MAX, bytes: usize::MAX };

pub(super) struct Pipeline {
    pub wire: Wire,
    own: HashMap<String, Statement>,
    queued: Vec<(Request, Whose, Option<usize>)>,
    /// The rows of Proviso's own inserts. They are queued before any other statement of its own.
    inserts: Vec<Insert>,
    answers: HashMap<usize, Answer>,
    tickets: usize,
}

/// Whose statement it is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Whose {
    Own,
    Manifest,
}

/// The first statement that failed. Those after it failed because of it.
pub(super) struct Failed(pub Whose, pub Error);

struct Insert {
    sql: &'static str,
    /// Each column's type, and its values.
    columns: Vec<(Pg, Vec<Value>)>,
    /// The values of the first column. One statement cannot update a row twice.
    firsts: HashSet<String>,
}

impl Pipeline {
    pub fn new(wire: Wire) -> Self {
        Self {
            wire,
            own: HashMap::new(),
            queued: Vec::new(),
            inserts: Vec::new(),
            answers: HashMap::new(),
            tickets: 0,
        }
    }

    pub fn script(&mut self, sql: impl Into<std::borrow::Cow<'static, str>>) {
        self.queued.push((Request::Script(sql.into()), Whose::Own, None));
    }

    /// Gives the ticket of its answer.
    pub fn query(&mut self, request: Request, whose: Whose) -> usize {
        self.tickets += 1;
        self.queued.push((request, whose, Some(self.tickets)));
        self.tickets
    }

    /// Gives a ticket if the statement returns columns.
    pub fn own(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Option<usize>, Failed> {
        self.queue_inserts()?;
        let statement = self.prepare_own(sql, args)?;
        let has_columns = !statement.columns().is_empty();
        let params = args.iter().map(typed).map(|(ty, value)| Param::new(&value, &ty));
        let request = Request::Query(statement, params.collect(), NO_CAP);
        if has_columns {
            return Ok(Some(self.query(request, Whose::Own)));
        }
        self.queued.push((request, Whose::Own, None));
        Ok(None)
    }

    pub fn prepare_own(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Statement, Failed> {
        self.prepared(sql, || (numbered(sql), args.iter().map(|arg| typed(arg).0).collect()))
    }

    pub fn insert(&mut self, sql: &'static str, row: &[Arg<'_>]) -> Result<(), Failed> {
        let row = Vec::from_iter(row.iter().map(typed));
        let first = row.first().map(|(_, value)| value.to_string()).unwrap_or_default();
        // One statement cannot update a row twice.
        let is_repeat = |insert: &Insert| insert.sql == sql && insert.firsts.contains(&first);
        if !sql.ends_with("DO NOTHING") && self.inserts.iter().any(is_repeat) {
            self.queue_inserts()?;
        }
        let at = self.inserts.iter().position(|insert| insert.sql == sql).unwrap_or_else(|| {
            let columns = row.iter().map(|(ty, _)| (ty.clone(), Vec::new())).collect();
            self.inserts.push(Insert { sql, columns, firsts: HashSet::new() });
            self.inserts.len() - 1
        });
        self.inserts[at].firsts.insert(first);
        self.inserts[at]
            .columns
            .iter_mut()
            .zip(row)
            .for_each(|((_, values), (_, value))| values.push(value));
        Ok(())
    }

    /// Each insert's rows go as one array for each column.
    pub fn queue_inserts(&mut self) -> Result<(), Failed> {
        for Insert { sql, columns, .. } in std::mem::take(&mut self.inserts) {
            let array = |ty: &Pg| match *ty {
                Pg::INT8 => Pg::INT8_ARRAY,
                Pg::BYTEA => Pg::BYTEA_ARRAY,
                _ => Pg::TEXT_ARRAY,
            };
            let types = Vec::from_iter(columns.iter().map(|(ty, _)| array(ty)));
            let statement =
                self.prepared(sql, || (from_arrays(sql, types.len()), types.clone()))?;
            let params = columns
                .into_iter()
                .zip(&types)
                .map(|((_, values), ty)| Param::new(&Value::List(values.into()), ty));
            self.queued.push((
                Request::Query(statement, params.collect(), NO_CAP),
                Whose::Own,
                None,
            ));
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<(), Failed> {
        let queued = std::mem::take(&mut self.queued);
        if queued.is_empty() {
            return Ok(());
        }
        let answers = self.wire.send(queued.iter().map(|(request, ..)| request));
        for ((_, whose, ticket), answer) in queued.into_iter().zip(answers) {
            let answer = answer.map_err(|error| Failed(whose, error))?;
            self.answers.extend(ticket.map(|ticket| (ticket, answer)));
        }
        Ok(())
    }

    pub fn has(&self, ticket: usize) -> bool {
        self.answers.contains_key(&ticket)
    }

    /// An answer that has come.
    pub fn take(&mut self, ticket: usize) -> Option<Answer> {
        self.answers.remove(&ticket)
    }

    /// Forgets whatever has not been sent, or not been taken.
    pub fn clear(&mut self) {
        self.queued.clear();
        self.inserts.clear();
        self.answers.clear();
    }

    /// The driver closes a statement when the last row that came from it has gone too.
    pub fn close_statements(&mut self) {
        self.answers.clear();
        self.own.clear();
    }

    fn prepared(
        &mut self,
        key: &str,
        written: impl FnOnce() -> (String, Vec<Pg>),
    ) -> Result<Statement, Failed> {
        if let Some(statement) = self.own.get(key) {
            return Ok(statement.clone());
        }
        self.flush()?;
        let (sql, types) = written();
        let statement =
            self.wire.prepare(&sql, &types).map_err(|error| Failed(Whose::Own, error))?;
        Ok(self.own.entry(key.to_owned()).or_insert(statement).clone())
    }
}

/// An `INSERT … VALUES` as one from arrays. The subqueries hide their length from the planner, which
/// would otherwise plan it again for every batch.
fn from_arrays(sql: &str, columns: usize) -> String {
    let sql = sql.replacen("VALUES (", "SELECT * FROM unnest(", 1);
    (1..=columns).fold(sql, |sql, n| sql.replace(&format!("?{n}"), &format!("(SELECT ${n})")))
}

/// Proviso's own SQL numbers its values as SQLite does.
fn numbered(sql: &str) -> String {
    (1..=9).fold(sql.to_owned(), |sql, n| sql.replace(&format!("?{n}"), &format!("${n}")))
}

fn typed(arg: &Arg<'_>) -> (Pg, Value) {
    match *arg {
        Arg::Int(int) => (Pg::INT8, Value::Int(int)),
        // Nothing that is stored has a NUL, so an id with one should match nothing.
        Arg::Text(text) => (Pg::TEXT, text.replace('\0', "\u{fffd}").into()),
        Arg::Bytes(bytes) => (Pg::BYTEA, format!("\\x{}", hex::encode(bytes)).into()),
    }
}
