//! Preparing the manifest's statements, sending them, and reading what they return.

use proviso_policy::Cap;
use proviso_policy::value::{Record, Statement, Type, Value};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type as Pg;
use tokio_postgres::{Error, Statement as Prepared};

use super::Postgres;
use super::convert::{self, Param};
use super::pipeline::{NO_CAP, Whose};
use super::wire::{Answer, Request, is_class, message};
use crate::connection::Changed;
use crate::turn::COLUMNS_CHANGED;
use crate::{Result, StoreError};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lock {
    No,
    /// If the statement's form and the role allow that.
    Rows,
}

/// One way in which a statement's text has been prepared.
#[derive(Clone)]
pub(super) struct Variant {
    params: Vec<Type>,
    asked: Lock,
    got: Lock,
    prepared: Prepared,
}

impl Postgres {
    /// Queues a statement. Gives its ticket, and whether it locks the rows that it returns.
    pub(super) fn queue(
        &mut self,
        statement: &Statement,
        values: &[Value],
        cap: Cap,
        lock: Lock,
    ) -> Result<(usize, Lock)> {
        let (prepared, lock) = self.prepared(statement, values, lock)?;
        Ok((self.pipeline.query(request(prepared, values, cap), Whose::Manifest), lock))
    }

    pub(super) fn receive(
        &mut self,
        statement: &Statement,
        cap: Cap,
        ticket: usize,
    ) -> Result<Changed> {
        let Answer { rows, bytes, changed } = self.answer(ticket)?;
        self.turn.check_size(cap, rows.len(), bytes, bytes)?;
        let records = rows.iter().map(|row| {
            let values = statement.columns.iter().zip(statement.names.iter()).enumerate().map(
                |(at, (stored, name))| {
                    convert::typed(row.try_get(at).ok(), *stored)
                        .map_err(|why| StoreError::Refused(format!("column `{name}` {why}")))
                },
            );
            Ok(Value::Record(Record::new(
                statement.names.clone(),
                values.collect::<Result<Vec<_>>>()?,
            )))
        });
        Ok((changed.try_into().unwrap_or(i64::MAX), records.collect::<Result<_>>()?))
    }

    /// A value whose place gives it no type, as in `${…} IS NULL`, is taken as text.
    pub(super) fn prepare(
        &mut self,
        sql: &str,
        params: &[Type],
    ) -> Result<std::result::Result<Prepared, Error>> {
        let mut types: Vec<_> = params.iter().map(convert::param_type).collect();
        loop {
            let prepared = self.attempt(|wire| wire.prepare(sql, &types))?;
            let untyped = prepared
                .as_ref()
                .err()
                .filter(|error| error.code() == Some(&SqlState::INDETERMINATE_DATATYPE));
            let number =
                untyped.and_then(|error| message(error).rsplit('$').next()?.parse::<usize>().ok());
            match number.and_then(|number| types.get_mut(number.checked_sub(1)?)) {
                Some(ty) if *ty == Pg::UNKNOWN => *ty = Pg::TEXT,
                _ => return Ok(prepared),
            }
        }
    }

    pub(super) fn prepared(
        &mut self,
        statement: &Statement,
        values: &[Value],
        asked: Lock,
    ) -> Result<(Prepared, Lock)> {
        let mut variants = self.manifest.get(&statement.text).into_iter().flatten();
        if let Some(known) =
            variants.find(|known| known.asked == asked && known.params == statement.params)
        {
            return Ok((known.prepared.clone(), known.got));
        }
        let locking =
            format!("{}\nFOR NO KEY UPDATE", statement.text.trim_end().trim_end_matches(';'));
        let (got, sql) = match asked == Lock::Rows && self.can_lock(&locking, statement, values)? {
            true => (Lock::Rows, &locking),
            false => (Lock::No, &statement.text),
        };
        let prepared = self.prepare(sql, &statement.params)?.map_err(|error| self.error(&error))?;
        if !prepared
            .columns()
            .iter()
            .map(|column| column.name())
            .eq(statement.names.iter().map(|name| &**name))
        {
            return Err(StoreError::Refused(COLUMNS_CHANGED.into()));
        }
        let variant =
            Variant { params: statement.params.clone(), asked, got, prepared: prepared.clone() };
        self.manifest.entry(statement.text.clone()).or_default().push(variant);
        Ok((prepared, got))
    }

    /// Only planning finds an outer join, or a missing privilege. Under row-level security a lock
    /// would hide the rows that the role may not update, so that is made an error too.
    fn can_lock(&mut self, locking: &str, statement: &Statement, values: &[Value]) -> Result<bool> {
        self.pipeline.script("SET LOCAL row_security = off");
        let refusal = match self.prepare(&format!("EXPLAIN {locking}"), &statement.params)? {
            Ok(explain) => {
                let explain = [request(explain, values, NO_CAP)];
                self.attempt(|wire| {
                    wire.send(explain.iter()).into_iter().try_for_each(|answer| answer.map(drop))
                })?
                .err()
            }
            Err(error) => Some(error),
        };
        self.pipeline.script("SET LOCAL row_security TO DEFAULT");
        match refusal {
            Some(error) if error.code().is_some_and(|code| is_class(code, &["0A", "42"])) => {
                Ok(false)
            }
            // It says nothing of the statement's form, so nothing may be remembered from it.
            Some(error) => Err(self.error(&error)),
            None => Ok(true),
        }
    }
}

fn request(prepared: Prepared, values: &[Value], cap: Cap) -> Request {
    let types: &[Pg] = prepared.params();
    let params = values.iter().zip(types).map(|(value, ty)| Param::new(value, ty)).collect();
    Request::Query(prepared, params, cap)
}
