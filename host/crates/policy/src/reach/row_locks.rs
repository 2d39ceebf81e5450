//! Which rows of an action's facts stay as they were read, until the action commits.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::ANY_TABLE;
use crate::Action;

/// Of one fact, on a database that has more than one writer.
#[derive(Debug, Serialize)]
pub struct RowLocks {
    pub fact: String,
    /// The tables in which it locks the rows that it returns.
    pub locked: BTreeSet<String>,
    /// The others that it reads.
    pub unlocked: BTreeSet<String>,
}

impl RowLocks {
    pub fn of(action: &Action) -> Vec<Self> {
        let of_fact = |fact: &crate::Fact| {
            let sql = fact.sql()?;
            let locked = sql.locked.as_ref()?;
            let read = sql.footprint.reads.iter().filter(|(_, touch)| !touch.is_partition);
            let read = read
                .map(|(table, _)| table.clone())
                .chain(sql.footprint.opaque.then(|| ANY_TABLE.to_owned()));
            let (locked, unlocked) = read.partition(|table| locked.contains(table));
            Some(Self { fact: fact.name.to_string(), locked, unlocked })
        };
        let all = action.rules.facts.iter().filter_map(of_fact);
        all.filter(|locks| !locks.locked.is_empty() || !locks.unlocked.is_empty()).collect()
    }
}

impl Display for RowLocks {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [locked, unlocked] = [&self.locked, &self.unlocked]
            .map(|tables| Vec::from_iter(tables.iter().cloned()).join(", "));
        match (locked.is_empty(), unlocked.is_empty()) {
            (true, _) => write!(f, "fact {}: NO row of {unlocked}", self.fact),
            (_, true) => write!(f, "fact {}: its rows of {locked}", self.fact),
            _ => write!(f, "fact {}: its rows of {locked}, and NO row of {unlocked}", self.fact),
        }
    }
}
