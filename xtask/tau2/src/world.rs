//! A domain's database behind a real host: making it, resetting it, and finding what changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use proviso::{Host, Proposal, Request};
use rusqlite::backup::Backup;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension};
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::case::{Records, Step};
use crate::diff::differences;
use crate::domain::{Domain, read};

/// For each table, a hash of the rows of each record.
type Fingerprint = BTreeMap<String, HashMap<String, u64>>;

/// The clean state.
pub struct Template {
    folder: TempDir,
    records: Records,
    fingerprint: Fingerprint,
}

impl Template {
    pub fn build(domain: &Domain) -> Result<Self> {
        let (folder, source) = (TempDir::new()?, read(&domain.data.join("db.json"))?);
        let db = Connection::open(folder.path().join("clean.db"))?;
        db.execute_batch(&format!(
            "BEGIN; {}; CREATE TEMP TABLE source (json TEXT)",
            read(&domain.example.join("schema.sql"))?
        ))
        .context("schema.sql")?;
        db.execute("INSERT INTO source VALUES (?1)", [&source])?;
        db.execute_batch(&format!("{}; COMMIT", read(&domain.mapping.join("load.sql"))?))
            .context("load.sql")?;
        db.execute_batch(&read(&domain.mapping.join("dump.sql"))?).context("dump.sql")?;

        // The comparisons mean something only if the tables lose nothing of the records.
        let records: Records = serde_json::from_str(&source).context("db.json")?;
        for (collection, expected) in &records {
            let count: i64 =
                db.query_row(&format!("SELECT count(*) FROM {collection}_json"), [], |row| {
                    row.get(0)
                })?;
            ensure!(
                count == expected.len() as i64,
                "{count} {collection} were loaded, of {}",
                expected.len()
            );
            for (id, expected) in expected {
                let lost = differences(
                    &format!("{collection}.{id}"),
                    expected,
                    &record(&db, collection, id)?,
                );
                ensure!(lost.is_empty(), "db.json does not survive loading: {}", lost.join("; "));
            }
        }
        let fingerprint = fingerprint(&db, domain)?;
        drop(db);
        // Opening a host adds Proviso's own tables, so that a reset empties them too.
        drop(open_host(domain, &folder.path().join("clean.db"))?);
        Ok(Self { folder, records, fingerprint })
    }
}

pub struct World<'a> {
    pub domain: &'a Domain,
    template: &'a Template,
    host: (Host, Runtime),
    clean: Connection,
    db: Connection,
    _folder: TempDir,
}

impl<'a> World<'a> {
    pub fn new(domain: &'a Domain, template: &'a Template) -> Result<Self> {
        let (folder, clean) = (TempDir::new()?, template.folder.path().join("clean.db"));
        let path = folder.path().join("case.db");
        std::fs::copy(&clean, &path)?;
        let db = Connection::open(&path)?;
        db.execute_batch(&format!(
            "PRAGMA synchronous = OFF; {}",
            read(&domain.mapping.join("dump.sql"))?
        ))?;
        Ok(Self {
            domain,
            template,
            host: open_host(domain, &path)?,
            clean: Connection::open(clean)?,
            db,
            _folder: folder,
        })
    }

    pub fn reset(&mut self) -> Result<()> {
        Ok(Backup::new(&self.clean, &mut self.db)?.run_to_completion(
            i32::MAX,
            Duration::from_millis(1),
            None,
        )?)
    }

    pub fn propose(&self, user: &str, step: &Step) -> Result<Proposal> {
        let (host, runtime) = &self.host;
        let line =
            format!(r#"{{"action": {}, "args": {}}}"#, Value::from(&*step.action), step.args);
        let mut run = runtime.block_on(
            host.apply(Request::default().caller("user_id", user).now(self.domain.now()), &line),
        )?;
        ensure!(run.error.is_none(), "{}", run.error.unwrap_or_default());
        run.proposals.pop().context("the run has no proposal")
    }

    /// How the database differs from the clean state with `changed` laid over it. Every row of
    /// every table is read.
    pub fn differences(&self, changed: &Records) -> Result<Vec<String>> {
        let mut suspects: BTreeSet<_> = changed
            .iter()
            .flat_map(|(collection, records)| records.keys().map(move |id| (collection, id)))
            .collect();
        let mut found = Vec::new();
        let now = fingerprint(&self.db, self.domain)?;
        for (table, after) in &now {
            let before = &self.template.fingerprint[table];
            let ids =
                after.keys().chain(before.keys()).filter(|id| before.get(*id) != after.get(*id));
            match self.domain.tables.get(table) {
                _ if before == after => {}
                Some((collection, _)) => suspects.extend(ids.map(|id| (collection, id))),
                None => found.push(format!("table {table} changed")),
            }
        }
        for (collection, id) in suspects {
            let expected = [changed, &self.template.records]
                .into_iter()
                .find_map(|records| records.get(collection)?.get(id));
            found.extend(differences(
                &format!("{collection}.{id}"),
                expected.unwrap_or(&Value::Null),
                &record(&self.db, collection, id)?,
            ));
        }
        Ok(found)
    }
}

fn open_host(domain: &Domain, database: &Path) -> Result<(Host, Runtime)> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok((
        runtime.block_on(
            Host::builder(&domain.example)
                .database(format!("sqlite:{}", database.display()))
                .open(),
        )?,
        runtime,
    ))
}

/// The record as db.json would have it, or null.
fn record(db: &Connection, collection: &str, id: &str) -> Result<Value> {
    let mut select =
        db.prepare_cached(&format!("SELECT record FROM {collection}_json WHERE id = ?1"))?;
    let json: Option<String> = select.query_row([id], |row| row.get(0)).optional()?;
    Ok(json.map(|json| serde_json::from_str(&json)).transpose()?.unwrap_or_default())
}

fn fingerprint(db: &Connection, domain: &Domain) -> Result<Fingerprint> {
    let mut list = db.prepare_cached("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'proviso_*' AND name NOT GLOB 'sqlite_*'")?;
    let mut tables = Fingerprint::new();
    for table in list.query_map([], |row| row.get::<_, String>(0))? {
        let table = table?;
        let owner = domain.tables.get(&table).map_or("''", |(_, column)| column);
        let mut select = db.prepare_cached(&format!("SELECT {owner}, * FROM {table}"))?;
        let (columns, mut rows, records) =
            (select.column_count(), select.raw_query(), tables.entry(table).or_default());
        while let Some(row) = rows.next()? {
            let mut hasher = DefaultHasher::new();
            for column in 1..columns {
                match row.get_ref(column)? {
                    ValueRef::Null => 0u8.hash(&mut hasher),
                    ValueRef::Integer(int) => (1u8, int).hash(&mut hasher),
                    ValueRef::Real(float) => (2u8, float.to_bits()).hash(&mut hasher),
                    ValueRef::Text(bytes) | ValueRef::Blob(bytes) => (3u8, bytes).hash(&mut hasher),
                }
            }
            let sum: &mut u64 = records.entry(row.get(0)?).or_default();
            *sum = sum.wrapping_add(hasher.finish());
        }
    }
    Ok(tables)
}
