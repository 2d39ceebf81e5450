//! The SELECTs that the policy asks for, and their answers.

use std::collections::HashMap;

use crate::value::{Statement, Value, to_json_text};
use crate::{Policy, Select, returns};

/// The most that one statement may return. More is an error, never a shorter answer.
#[derive(Clone, Copy, Debug)]
pub struct Cap {
    pub rows: usize,
    pub bytes: usize,
}

impl Cap {
    /// For a fact or an effect.
    pub(crate) fn of(policy: &Policy) -> Self {
        Self { rows: policy.settings.limits.rows, bytes: 128 << 20 }
    }
}

/// A fact's or a query's SELECT, with its values.
#[derive(Debug)]
pub struct Lookup<'p> {
    select: &'p Select,
    pub values: Vec<Value>,
    pub cap: Cap,
    pub(crate) key: Key,
}

/// The place of the statement in memory, and its values as JSON.
pub(crate) type Key = (usize, String);

/// A look-up's rows, or why its statement was refused.
pub type Found = Result<Vec<Value>, String>;

impl<'p> Lookup<'p> {
    pub(crate) fn new(select: &'p Select, values: Vec<Value>, cap: Cap) -> Self {
        let key = (std::ptr::from_ref(select).addr(), to_json_text(&values));
        let cap = if select.many { cap } else { Cap { rows: 1, ..cap } };
        Self { select, values, cap, key }
    }

    pub fn statement(&self) -> &'p Statement {
        &self.select.sql.statement
    }

    /// One row or null, or a list of rows.
    fn value(&self, found: Found) -> Result<Value, String> {
        let mut rows = found?;
        if !self.select.typed.is_empty() {
            rows = rows.iter().map(|row| self.with_fields(row)).collect::<Result<_, _>>()?;
        }
        Ok(if self.select.many { Value::List(rows.into()) } else { rows.pop().unwrap_or_default() })
    }

    fn with_fields(&self, row: &Value) -> Result<Value, String> {
        let Value::Record(row) = row else { return Ok(row.clone()) };
        let cells = row.iter().map(|(name, cell)| {
            match self.select.typed.iter().find(|(typed, _)| typed == name) {
                Some((_, schema)) => {
                    Ok((name.clone(), returns::of_column(schema, name, &to_json_text(cell))?))
                }
                None => Ok((name.clone(), cell.clone())),
            }
        });
        cells.collect::<Result<_, _>>().map(Value::Record)
    }
}

/// The answers to the look-ups of one policy.
#[derive(Default)]
pub struct Rows(HashMap<Key, Result<Value, String>>);

impl Rows {
    pub fn insert(&mut self, lookup: &Lookup<'_>, found: Found) {
        self.0.insert(lookup.key.clone(), lookup.value(found));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, lookup: &Lookup<'_>) -> Option<&Result<Value, String>> {
        self.0.get(&lookup.key)
    }

    /// Whether a second reading of a look-up found what the first did.
    pub fn agrees(&self, lookup: &Lookup<'_>, found: Found) -> bool {
        self.get(lookup) == Some(&lookup.value(found))
    }
}
