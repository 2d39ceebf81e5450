//! What the database said of each statement. The ledger keeps it with the manifest, so that a run
//! can be replayed whatever has become of the schema.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::sql::Dialect;
use crate::value::{Column, Described, Draft, Footprint, Touch, sha256, to_json_text};

/// By a hash of the statement.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Shapes(BTreeMap<String, Shape>);

#[derive(Debug, Serialize, Deserialize)]
struct Shape {
    dialect: Dialect,
    columns: Vec<Column>,
    tables: BTreeMap<String, Vec<Column>>,
    writes: Vec<String>,
}

impl Shapes {
    /// What it is called among the files of a recorded policy. The others start with `./`.
    pub const FILE: &str = "schema";

    pub(super) fn add(&mut self, draft: &Draft, described: &Described) {
        let Described { dialect, columns, tables, footprint, .. } = described;
        let writes = footprint.writes.keys().cloned().collect();
        self.0.insert(
            key(draft),
            Shape { dialect: *dialect, columns: columns.clone(), tables: tables.clone(), writes },
        );
    }

    /// Enough to decide by, and not to run.
    pub fn describe(&self, draft: &Draft) -> Option<Described> {
        let Shape { dialect, columns, tables, writes } = self.0.get(&key(draft))?;
        let writes = writes.iter().map(|table| (table.clone(), Touch::default())).collect();
        Some(Described {
            dialect: *dialect,
            columns: columns.clone(),
            tables: tables.clone(),
            parameters: draft.params.len(),
            footprint: Footprint { writes, ..Footprint::default() },
            ..Described::default()
        })
    }
}

fn key(draft: &Draft) -> String {
    let params = Vec::from_iter(draft.params.iter().map(ToString::to_string));
    sha256(to_json_text(&(&draft.text, params)))[..16].to_owned()
}
