//! The parts of PostgreSQL's catalog that say what else a statement can set off.
//!
//! The server records what each view, policy, default, constraint, index and operator uses, so only
//! the bodies of functions and rules are kept as text.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Postgres;
use super::audit::STAMP;
use crate::Result;
use crate::connection::{Read, Row};

/// The server's number for a table, a function or anything else in a schema.
pub(super) type Oid = i64;

/// What is done to a relation. The first four are the bits of `pg_trigger.tgtype`.
pub(super) const INSERT: i64 = 4;
pub(super) const DELETE: i64 = 8;
pub(super) const UPDATE: i64 = 16;
pub(super) const TRUNCATE: i64 = 32;
pub(super) const READ: i64 = 1 << 10;
/// A column may be given its default.
pub(super) const DEFAULT: i64 = 1 << 11;

/// Functions that run their argument as SQL, by how their names start.
pub(super) const RUN_TEXT: [&str; 11] = [
    "query_to_xml",
    "cursor_to_xml",
    "table_to_xml",
    "schema_to_xml",
    "database_to_xml",
    "ts_stat",
    "ts_rewrite",
    "dblink",
    "crosstab",
    "connectby",
    "xpath_table",
];

#[derive(Default)]
pub(super) struct Catalog {
    /// Everything outside the system's schemas that has rows.
    pub relations: BTreeMap<Oid, Relation>,
    /// Those that may touch a table. Other functions in C are taken not to.
    pub functions: HashMap<Oid, Function>,
    /// The relations, functions, operators and types that each thing is defined with.
    pub uses: HashMap<Oid, Vec<Oid>>,
    /// Relations, functions and types, by their names in lower case and without a schema.
    pub named: HashMap<String, Vec<Oid>>,
    pub operators: Vec<(String, Oid)>,
    /// The zone in which the application's sessions start.
    pub zone: String,
    pub counts_rows: bool,
}

#[derive(Default)]
pub(super) struct Relation {
    /// With its schema if it is not on the search path.
    pub name: String,
    pub bare_name: String,
    /// As SQL has to spell it.
    pub quoted: String,
    pub stamp: i64,
    pub is_view: bool,
    pub is_foreign: bool,
    pub is_of_extension: bool,
    pub has_zoneless_times: bool,
    /// Its partitions, and the tables that inherit from it.
    pub children: Vec<Oid>,
    /// The columns that decide which partition a row is in.
    pub partition_key: BTreeSet<String>,
    pub generated: BTreeSet<String>,
    pub hooks: Vec<Hook>,
    pub cascades: Vec<Cascade>,
    /// The tables at the other end of its foreign keys, and of those to it.
    pub linked: Vec<Oid>,
}

pub(super) struct Function {
    pub name: String,
    pub stamp: i64,
    /// None if it cannot be read.
    pub body: Option<String>,
    /// Then it can be called as if it were a column.
    pub takes_row: bool,
}

/// Something that the server runs when a relation is read or written.
pub(super) struct Hook {
    pub kind: Kind,
    pub oid: Oid,
    /// As in "trigger `audit` on `orders`".
    pub label: String,
    pub events: i64,
    /// Whether it takes the place of the write.
    pub is_instead: bool,
    /// Whether it calls one of [`RUN_TEXT`].
    pub runs_text: bool,
}

#[derive(PartialEq)]
pub(super) enum Kind {
    View,
    Trigger {
        function: Oid,
        is_before: bool,
    },
    Rule {
        text: String,
    },
    Policy,
    /// A default, a constraint, an index or a column's type.
    Expression,
}

/// A foreign key to this table that writes to its own.
pub(super) struct Cascade {
    pub table: Oid,
    /// What a delete here does there, and what an update of `columns` does, or 0.
    pub on_delete: i64,
    pub on_update: i64,
    pub columns: BTreeSet<String>,
}

const IS_USERS: &str = "NOT IN (SELECT oid FROM pg_namespace WHERE nspname ~ '^pg_' OR nspname = 'information_schema')";

/// What comes with the server has a lower number.
const FIRST_OID: Oid = 16384;

impl Catalog {
    pub fn read(postgres: &mut Postgres) -> Result<Self> {
        let mut catalog = Self::default();
        let rows = &mut |sql: &str| postgres.own(sql, &[]);
        catalog.read_relations(rows)?;
        catalog.read_functions(rows)?;
        catalog.read_uses(rows)?;
        catalog.read_hooks(rows)?;
        catalog.read_cascades(rows)?;
        for row in rows(
            "SELECT reset_val, current_setting('track_counts') FROM pg_settings WHERE name = 'TimeZone'",
        )? {
            (catalog.zone, catalog.counts_rows) = (row.text(0).into(), row.text(1) == "on");
        }
        Ok(catalog)
    }

    pub fn relations_named(&self, word: &str) -> impl Iterator<Item = Oid> {
        let all = self.named.get(word).into_iter().flatten().copied();
        all.filter(|oid| self.relations.contains_key(oid))
    }

    fn read_relations(&mut self, rows: Rows<'_>) -> Result<()> {
        let columns =
            "SELECT string_agg(lower(attname), chr(10)) FROM pg_attribute WHERE attrelid = id AND";
        for row in rows(&format!(
            "SELECT id::int8, lower(replace(id::regclass::text, '\"', '')), lower(relname), relkind::text, {STAMP},
                    EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = id AND deptype = 'e'),
                    EXISTS ({columns} atttypid = 'timestamp'::regtype HAVING count(*) > 0),
                    ({columns} attgenerated <> ''),
                    ({columns} relkind = 'p' AND attnum IN (SELECT objsubid FROM pg_depend
                        WHERE classid = 'pg_class'::regclass AND objid = id AND refobjid = id)),
                    id::regclass::text
             FROM (SELECT oid AS id, * FROM pg_class) AS relation
             WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relnamespace {IS_USERS}"
        ))? {
            let relation = Relation {
                name: row.text(1).into(),
                bare_name: row.text(2).into(),
                is_view: row.text(3) == "v",
                is_foreign: row.text(3) == "f",
                stamp: row.int(4)?,
                is_of_extension: row.flag(5),
                has_zoneless_times: row.flag(6),
                generated: lines(&row, 7),
                partition_key: lines(&row, 8),
                quoted: row.text(9).into(),
                ..Relation::default()
            };
            self.named.entry(relation.bare_name.clone()).or_default().push(row.int(0)?);
            self.relations.insert(row.int(0)?, relation);
        }
        for row in rows("SELECT inhparent::int8, inhrelid::int8 FROM pg_inherits ORDER BY 2")? {
            if let Some(parent) = self.relations.get_mut(&row.int(0)?) {
                parent.children.push(row.int(1)?);
            }
        }
        Ok(())
    }

    /// A trigger in C is usually there to write somewhere, but for those that come with the server.
    fn read_functions(&mut self, rows: Rows<'_>) -> Result<()> {
        for row in rows(&format!(
            "SELECT id::int8, lower(proname), {STAMP},
                    CASE WHEN prokind = 'a' THEN ''
                         WHEN lanname IN ('sql', 'plpgsql') THEN prosrc || coalesce(pg_get_function_sqlbody(id), '') END,
                    EXISTS (SELECT FROM pg_type WHERE oid = proargtypes[0] AND typtype IN ('c', 'p'))
             FROM (SELECT oid AS id, * FROM pg_proc) AS function JOIN pg_language ON pg_language.oid = prolang
             WHERE pronamespace {IS_USERS} AND (lanname NOT IN ('c', 'internal') OR prokind = 'a' OR proname ~ '^({})'
                OR prorettype = 'trigger'::regtype AND proname NOT IN ('moddatetime', 'insert_username', 'autoinc'))",
            RUN_TEXT.join("|")
        ))? {
            let function = Function {
                name: row.text(1).into(),
                stamp: row.int(2)?,
                body: row.optional(3).map(str::to_owned),
                takes_row: row.flag(4),
            };
            self.named.entry(function.name.clone()).or_default().push(row.int(0)?);
            self.functions.insert(row.int(0)?, function);
        }
        Ok(())
    }

    fn read_uses(&mut self, rows: Rows<'_>) -> Result<()> {
        for row in rows(&format!(
            "SELECT objid::int8, refobjid::int8 FROM pg_depend WHERE deptype = 'n' AND refobjid >= {FIRST_OID}
                AND (refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass)
                     OR refclassid = 'pg_class'::regclass AND classid IN ('pg_rewrite'::regclass, 'pg_policy'::regclass))
             UNION SELECT contypid::int8, oid::int8 FROM pg_constraint WHERE contypid >= {FIRST_OID}
             UNION SELECT casttarget::int8, castfunc::int8 FROM pg_cast WHERE casttarget >= {FIRST_OID}
             ORDER BY 1, 2"
        ))? {
            self.uses.entry(row.int(0)?).or_default().push(row.int(1)?);
        }
        for row in rows(&format!(
            "SELECT oid::int8, lower(typname) FROM pg_type WHERE oid >= {FIRST_OID}"
        ))? {
            if self.uses.contains_key(&row.int(0)?) {
                self.named.entry(row.text(1).into()).or_default().push(row.int(0)?);
            }
        }
        for row in rows(&format!(
            "SELECT oid::int8, oprname::text, oprcode::oid::int8 FROM pg_operator WHERE oid >= {FIRST_OID}"
        ))? {
            if self.functions.contains_key(&row.int(2)?) {
                self.operators.push((row.text(1).into(), row.int(0)?));
            }
        }
        Ok(())
    }

    fn read_hooks(&mut self, rows: Rows<'_>) -> Result<()> {
        let (writes, changes) = (INSERT | UPDATE | DELETE, INSERT | UPDATE);
        // Nothing records the use of a function that comes with the server, so the parse tree is asked.
        let calls_runner = format!(
            "~ (SELECT ':funcid (' || string_agg(oid::text, '|') || ') ' FROM pg_proc WHERE proname ~ '^({})')",
            RUN_TEXT.join("|")
        );
        for row in rows(&format!(
            "SELECT tgrelid::int8, oid::int8, 'trigger', tgname::text, tgtype::int, tgtype & 64 <> 0, false, tgfoid::int8, ''
                FROM pg_trigger WHERE NOT tgisinternal OR tgparentid <> 0 AND tgfoid >= {FIRST_OID}
             UNION ALL SELECT ev_class::int8, oid::int8, CASE ev_type WHEN '1' THEN 'view' ELSE 'rule' END, rulename,
                    CASE ev_type WHEN '1' THEN {READ} WHEN '2' THEN {UPDATE} WHEN '3' THEN {INSERT} ELSE {DELETE} END,
                    is_instead AND ev_qual::text = '<>', ev_action::text {calls_runner}, 0,
                    CASE WHEN ev_type <> '1' THEN pg_get_ruledef(oid) END
                FROM pg_rewrite WHERE oid >= {FIRST_OID}
             UNION ALL SELECT polrelid::int8, oid::int8, 'policy', polname,
                    CASE WHEN polcmd IN ('a', 'd') THEN {writes} ELSE {READ} | {writes} END, false,
                    concat(polqual, polwithcheck) {calls_runner}, 0, ''
                FROM pg_policy WHERE polrelid IN (SELECT oid FROM pg_class WHERE relrowsecurity)
             UNION ALL SELECT adrelid::int8, pg_attrdef.oid::int8, 'column', attname,
                    CASE attgenerated WHEN '' THEN {DEFAULT} ELSE {changes} END, false, adbin::text {calls_runner}, 0, ''
                FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
             UNION ALL SELECT conrelid::int8, oid::int8, 'constraint', conname, {changes}, false, conbin::text {calls_runner}, 0, ''
                FROM pg_constraint WHERE contype = 'c'
             UNION ALL SELECT indrelid::int8, indexrelid::int8, 'index', indexrelid::regclass::text, {changes}, false, false, 0, ''
                FROM pg_index WHERE indexprs IS NOT NULL OR indpred IS NOT NULL
             ORDER BY 3 DESC, 4"
        ))? {
            let Some(relation) = self.relations.get_mut(&row.int(0)?) else { continue };
            let events = row.int(4)?;
            let mut label = format!("{} `{}` on `{}`", row.text(2), row.text(3), relation.name);
            let kind = match row.text(2) {
                "trigger" => Kind::Trigger { function: row.int(7)?, is_before: events & 2 != 0 },
                "rule" => Kind::Rule { text: row.text(8).into() },
                "policy" => Kind::Policy,
                "view" if relation.is_view => {
                    label = format!("view `{}`", relation.name);
                    Kind::View
                }
                // A materialized one is read as a table is.
                "view" => continue,
                _ => Kind::Expression,
            };
            let (oid, is_instead, runs_text) = (row.int(1)?, row.flag(5), row.flag(6));
            relation.hooks.push(Hook { kind, oid, label, events, is_instead, runs_text });
        }
        for (oid, relation) in &mut self.relations {
            relation.hooks.push(Hook {
                kind: Kind::Expression,
                oid: *oid,
                label: format!("a column of `{}`", relation.name),
                events: changes,
                is_instead: false,
                runs_text: false,
            });
        }
        Ok(())
    }

    fn read_cascades(&mut self, rows: Rows<'_>) -> Result<()> {
        for row in rows(&format!(
            "SELECT confrelid::int8, conrelid::int8,
                    CASE WHEN confdeltype = 'c' THEN {DELETE} WHEN confdeltype IN ('n', 'd') THEN {UPDATE} ELSE 0 END,
                    CASE WHEN confupdtype IN ('c', 'n', 'd') THEN {UPDATE} ELSE 0 END,
                    (SELECT string_agg(lower(attname), chr(10)) FROM pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey))
             FROM pg_constraint WHERE contype = 'f' ORDER BY conname"
        ))? {
            if let Some(child) = self.relations.get_mut(&row.int(1)?) {
                child.linked.push(row.int(0)?);
            }
            if let Some(parent) = self.relations.get_mut(&row.int(0)?) {
                parent.linked.push(row.int(1)?);
                let (table, on_delete, on_update) = (row.int(1)?, row.int(2)?, row.int(3)?);
                parent.cascades.push(Cascade { table, on_delete, on_update, columns: lines(&row, 4) });
            }
        }
        Ok(())
    }
}

type Rows<'a> = &'a mut dyn FnMut(&str) -> Result<Vec<Row>>;

fn lines(row: &Row, column: usize) -> BTreeSet<String> {
    row.text(column).lines().map(str::to_owned).collect()
}
