//! Finishing the authorizer's account of the tables that a statement touches.

use std::collections::BTreeMap;

use super::{Sqlite, guard};
use crate::value::{Footprint, SqlProblem};

impl Sqlite {
    /// The authorizer is not asked about a table that is only joined by USING or NATURAL. The
    /// compiled program, triggers and cascades included, has to open every table that it uses.
    pub(super) fn complete(
        &self,
        sql: &str,
        seen: &mut Footprint,
        relations: &BTreeMap<String, String>,
    ) -> Result<(), SqlProblem> {
        let words: Vec<_> =
            sql.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_lowercase).collect();
        let view =
            words.iter().find(|word| relations.get(*word).is_some_and(|kind| kind == "view"));
        let harmless = self.json_tables()?;
        let mut owner =
            self.db.prepare_cached("SELECT tbl_name FROM sqlite_schema WHERE rootpage = ?1")?;
        let mut program = self.db.prepare(&format!("EXPLAIN {sql}"))?;
        let mut instructions = program.raw_query();
        while let Some(instruction) = instructions.next()? {
            let (tables, page, database) = match &*instruction.get::<_, String>("opcode")? {
                "OpenRead" | "ReopenIdx" => (&mut seen.reads, "p2", "p3"),
                "OpenWrite" => (&mut seen.writes, "p2", "p3"),
                "Clear" => (&mut seen.writes, "p1", "p2"),
                "VOpen" => {
                    seen.opaque |= !harmless.contains(&instruction.get("p4")?);
                    continue;
                }
                _ => continue,
            };
            let table =
                match (instruction.get::<_, i64>(database)?, instruction.get::<_, i64>(page)?) {
                    (0, page @ 2..) => owner.query_row([page], |row| row.get(0))?,
                    _ => "sqlite_schema".to_owned(),
                };
            // SQLite keeps AUTOINCREMENT's counters there.
            if table != "sqlite_sequence" {
                guard::touch(tables, &table, "", None).map_err(SqlProblem::new)?;
            }
        }

        // A virtual table keeps its rows in tables that start with its name.
        let mut shadows = self
            .db
            .prepare_cached("SELECT lower(name) FROM pragma_table_list WHERE type = 'shadow'")?;
        for shadow in shadows.query_map([], |row| row.get::<_, String>(0))? {
            let shadow = shadow?;
            if shadow.rsplit_once('_').is_some_and(|(owner, _)| seen.writes.contains_key(owner)) {
                seen.writes.entry(shadow).or_default();
            }
        }

        let kind = |name: &str| {
            self.db.query_row(
                "SELECT type FROM sqlite_schema WHERE name = ?1 COLLATE NOCASE",
                [name],
                |row| row.get::<_, String>(0),
            )
        };
        let unnamed_read = view.map_or("a foreign key".to_owned(), |view| format!("view `{view}`"));
        for (touched, unnamed) in
            [(&mut seen.reads, &*unnamed_read), (&mut seen.writes, "a foreign key's cascade")]
        {
            for (table, touch) in touched {
                let named =
                    touch.via.take().and_then(|via| Some(format!("{} `{via}`", kind(&via).ok()?)));
                touch.via = named.or_else(|| (!words.contains(table)).then(|| unnamed.to_owned()));
            }
        }
        Ok(())
    }

    /// How the program names the virtual tables that read nothing but their argument.
    fn json_tables(&self) -> rusqlite::Result<Vec<String>> {
        let mut program =
            self.db.prepare("EXPLAIN SELECT 1 FROM json_each('1'), json_tree('1')")?;
        let operands = program.query_map([], |row| row.get::<_, Option<String>>("p4"))?;
        operands.filter_map(Result::transpose).collect()
    }
}
