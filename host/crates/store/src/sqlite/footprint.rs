//! Finishing the authorizer's account of the tables that a statement touches.

use std::collections::BTreeMap;

use proviso_policy::value::{Footprint, SqlProblem, Touched};

use super::describe::Problem;
use super::{Sqlite, guard, message};

impl Sqlite {
    /// SQLite does not load a database's triggers on a read-only connection, so an effect that is
    /// prepared there would seem to fire none. They are copied as TEMP triggers while `job` runs.
    pub(super) fn with_triggers<T>(
        &self,
        job: impl FnOnce() -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let _rolled_back = self.db.unchecked_transaction()?;
        // SQLite stores each one as `CREATE TRIGGER`, then its name, however it was written.
        let mut select = self.db.prepare_cached(
            "SELECT name, 'CREATE TEMP' || substr(sql, 7) FROM main.sqlite_schema WHERE type = 'trigger'",
        )?;
        let triggers: Vec<(String, String)> =
            select.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
        for (name, sql) in triggers {
            self.db.execute(&sql, []).map_err(|error| {
                SqlProblem::new(format!(
                    "cannot tell what trigger `{name}` does: {}",
                    message(&error)
                ))
            })?;
        }
        job()
    }

    /// The authorizer is not asked about a table that is only joined by USING or NATURAL. The
    /// compiled program, triggers and cascades included, has to open every table that it uses.
    pub(super) fn complete(
        &self,
        sql: &str,
        seen: &mut Footprint,
        relations: &BTreeMap<String, String>,
    ) -> Result<(), Problem> {
        self.add_opened(sql, seen)?;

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

        let sql = sql.to_lowercase();
        let words: Vec<_> = sql
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty())
            .collect();
        let views = self.views_by_table(&words, relations);
        for (table, touch) in &mut seen.reads {
            let view = views.get(table).filter(|_| !words.contains(&&**table)).map(|view| &**view);
            // The authorizer names a WITH clause as it does a view.
            let named = touch.via.as_deref().and_then(|name| self.named(name));
            touch.via = named.or_else(|| self.named(view?)).map(|(step, _)| step);
        }
        let written = seen.writes.clone();
        for (table, touch) in &mut seen.writes {
            touch.via = self.path_to(table, &words, &written)?;
        }
        Ok(())
    }

    fn add_opened(&self, sql: &str, seen: &mut Footprint) -> Result<(), Problem> {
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
        Ok(())
    }

    /// For each table behind one of the views among `words`, that view.
    fn views_by_table(
        &self,
        words: &[&str],
        relations: &BTreeMap<String, String>,
    ) -> BTreeMap<String, String> {
        let mut views = BTreeMap::new();
        for view in
            words.iter().filter(|word| relations.get(**word).is_some_and(|kind| kind == "view"))
        {
            // This only labels a path. The statement may use less of the view than would fail here.
            let mut behind = Footprint::default();
            let _ = self.add_opened(&format!("SELECT * FROM \"{view}\""), &mut behind);
            views.extend(behind.reads.into_keys().map(|table| (table, view.to_string())));
        }
        views
    }

    /// A view or a trigger as a step of a path, and the table that it belongs to.
    fn named(&self, name: &str) -> Option<(String, String)> {
        let sql = "SELECT type, lower(tbl_name) FROM sqlite_schema
                   WHERE name = ?1 COLLATE NOCASE AND type IN ('view', 'trigger')";
        let (kind, table): (String, String) =
            self.db.query_row(sql, [name], |row| row.try_into()).ok()?;
        let on = if kind == "trigger" { format!(" on `{table}`") } else { String::new() };
        Some((format!("{kind} `{name}`{on}"), table))
    }

    /// The triggers and cascades that lead from the statement's own table to `table`.
    fn path_to(
        &self,
        table: &str,
        words: &[&str],
        written: &Touched,
    ) -> rusqlite::Result<Option<String>> {
        let mut parents = self.db.prepare_cached(
            "SELECT lower(\"table\") FROM pragma_foreign_key_list(?1)
             WHERE on_delete NOT IN ('NO ACTION', 'RESTRICT') OR on_update NOT IN ('NO ACTION', 'RESTRICT')",
        )?;
        let (mut steps, mut passed, mut at) = (Vec::new(), Vec::new(), table.to_owned());
        while !is_target(&at, words) && !passed.contains(&at) {
            passed.push(at.clone());
            let trigger = written.get(&at).and_then(|touch| self.named(touch.via.as_ref()?));
            let parents: Vec<String> =
                parents.query_map([&at], |row| row.get(0))?.collect::<Result<_, _>>()?;
            let parent = parents
                .into_iter()
                .find(|parent| written.contains_key(parent) && !passed.contains(parent));
            let cascade = parent.map(|parent| (format!("cascade from `{parent}`"), parent));
            let Some((step, from)) = trigger.or(cascade) else { break };
            steps.insert(0, step);
            at = from;
        }
        Ok((!steps.is_empty()).then(|| steps.join(" → ")))
    }

    /// How the program names the virtual tables that read nothing but their argument.
    fn json_tables(&self) -> rusqlite::Result<Vec<String>> {
        let mut program =
            self.db.prepare("EXPLAIN SELECT 1 FROM json_each('1'), json_tree('1')")?;
        let operands = program.query_map([], |row| row.get::<_, Option<String>>("p4"))?;
        operands.filter_map(Result::transpose).collect()
    }
}

/// Whether the statement itself writes this table, and does not only mention it.
fn is_target(table: &str, words: &[&str]) -> bool {
    (0..words.len()).any(|at| match words[at..] {
        ["into" | "update", name, ..] | ["delete", "from", name, ..] if name == table => true,
        ["update", "or", _, name, ..] => name == table,
        _ => false,
    })
}
