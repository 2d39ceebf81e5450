//! Preparing the manifest's statements, sending them, and reading what they return.

use std::collections::BTreeMap;
use std::slice;
use std::sync::Arc;

use proviso_policy::Cap;
use proviso_policy::value::{Basis, Record, Statement, Type, Value, to_json_text};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type as Pg;
use tokio_postgres::{Error, Statement as Prepared};

use super::Postgres;
use super::convert::{self, Param};
use super::pipeline::Whose;
use super::wire::{Answer, Request, message};
use crate::connection::{Arg, Changed};
use crate::{Result, StoreError};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lock {
    No,
    /// Those that the statement's form and the role allow.
    Rows,
}

/// One way in which a statement's text has been prepared.
#[derive(Clone)]
pub(super) struct Variant {
    params: Vec<Type>,
    basis: Arc<Basis>,
    prepared: Prepared,
}

impl Postgres {
    /// Queues a statement, and gives its ticket.
    pub(super) fn queue(
        &mut self,
        statement: &Statement,
        values: &[Value],
        cap: Cap,
        lock: Lock,
    ) -> Result<usize> {
        let request = request(self.prepared(statement, lock)?, values, cap);
        self.queue_settings(
            &statement.settings,
            values.get(statement.params.len()..).unwrap_or_default(),
        )?;
        self.watching(slice::from_ref(&statement.basis), |postgres| {
            postgres.pipeline.query(request, Whose::Manifest)
        })
    }

    /// The statements of a batch are for different callers, and of different manifests. So each gets its
    /// own settings, and none that is left from another.
    fn queue_settings(&mut self, names: &[String], values: &[Value]) -> Result<()> {
        self.settings.extend(names.iter().cloned());
        if self.settings.is_empty() {
            return Ok(());
        }
        let given =
            |name| names.iter().zip(values).find(|(own, value)| *own == name && !value.is_null());
        let all = BTreeMap::from_iter(
            self.settings
                .iter()
                .map(|name| (name, given(name).map(|(_, value)| value.to_string()))),
        );
        let all = to_json_text(&all);
        self.ask(
            "SELECT set_config(key, value, true) FROM json_each_text(?1::json)",
            &[Arg::Text(&all)],
        )
        .map(drop)
    }

    pub(super) fn receive(
        &mut self,
        statement: &Statement,
        cap: Cap,
        ticket: usize,
    ) -> Result<Changed> {
        let Answer { rows, bytes, changed } = self.answer(ticket)?;
        self.check_marks(slice::from_ref(&statement.basis), ticket)?;
        self.turn.check_size(cap, rows.len(), bytes, bytes)?;
        let zone = self.location.zone.as_ref();
        let records = rows.iter().map(|row| {
            let values =
                statement.columns.iter().zip(statement.names.iter()).map(|((at, stored), name)| {
                    convert::typed(convert::cell(row, *at, zone), *stored)
                        .map_err(|why| StoreError::Refused(format!("column `{name}` {why}")))
                });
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
            let prepared = self.prepare_typed(sql, &types)?;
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

    /// From here on, the audit answers for the statement, even if it cannot be prepared.
    pub(super) fn prepared(&mut self, statement: &Statement, lock: Lock) -> Result<Prepared> {
        self.audit.note(&statement.basis);
        let sql =
            statement.locking.as_ref().filter(|_| lock == Lock::Rows).unwrap_or(&statement.text);
        let is_alike = |known: &Variant| known.params == statement.params;
        if let Some(known) =
            self.manifest.get(sql).into_iter().flatten().find(|known| is_alike(known))
            && (Arc::ptr_eq(&known.basis, &statement.basis)
                || known.basis.stamps == statement.basis.stamps)
        {
            return Ok(known.prepared.clone());
        }
        let prepared = self.prepare(sql, &statement.params)?.map_err(|error| self.error(&error))?;
        let mut fields = statement.columns.iter().zip(statement.names.iter());
        if !fields.all(|((at, _), name)| {
            prepared.columns().get(*at).is_some_and(|column| column.name() == &**name)
        }) {
            return Err(StoreError::SchemaChanged);
        }
        let variants = self.manifest.entry(sql.clone()).or_default();
        variants.retain(|known| !is_alike(known));
        variants.push(Variant {
            params: statement.params.clone(),
            basis: statement.basis.clone(),
            prepared: prepared.clone(),
        });
        Ok(prepared)
    }
}

pub(super) fn request(prepared: Prepared, values: &[Value], cap: Cap) -> Request {
    let types: &[Pg] = prepared.params();
    let params = values.iter().zip(types).map(|(value, ty)| Param::new(value, ty)).collect();
    Request::Query(prepared, params, cap)
}
