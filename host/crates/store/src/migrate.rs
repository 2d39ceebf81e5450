//! Bringing the tables to the present format.
//!
//! Each step is one transaction, and finds its place from what the last one left. So a kill loses
//! nothing, and processes that start together share the work.

use proviso_policy::Proposal;

use crate::connection::Arg;
use crate::ledger::{self, Entry, Event, Head, Line, Migrated};
use crate::state::proposals::{self, Open};
use crate::state::{holds, outbox};
use crate::tables::{self, OLD_LEDGER};
use crate::turn::Format;
use crate::{Result, Transaction};

/// A step ends once it has copied this many entries, or bytes.
const STEP_ENTRIES: usize = 4096;
const STEP_BYTES: usize = 8 << 20;

/// A row of the new ledger takes entries until it has this many bytes.
const ROW_BYTES: usize = 16 << 10;

const NEW_COLUMNS: [&str; 4] = [
    "proviso_budgets ADD COLUMN longest BIGINT",
    "proviso_runs ADD COLUMN agent TEXT",
    "proviso_blobs ADD COLUMN base TEXT NOT NULL DEFAULT ''",
    "proviso_sessions ADD COLUMN turn TEXT",
];

/// Whoever could use the old ledger can use the tables that are new.
const COPY_GRANTS: &str = "DO $$ DECLARE given record; BEGIN
    FOR given IN SELECT privilege_type, grantee FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
        WHERE oid = 'proviso_ledger_1'::regclass LOOP
        EXECUTE format('GRANT %s ON NEW_TABLES TO %s',
            given.privilege_type, CASE given.grantee WHEN 0 THEN 'PUBLIC' ELSE given.grantee::regrole::text END);
    END LOOP; END $$";

/// How many of the ledger's runs have been migrated.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub done: i64,
    pub runs: i64,
}

/// None once the tables are current. `before` is what this process's last step gave.
pub(crate) fn step(tx: &mut Transaction<'_>, before: Option<Progress>) -> Result<Option<Progress>> {
    tx.connection.lift_time_limit()?;
    match tables::format(&mut tx.read())? {
        Format::Current => return Ok(None),
        Format::Absent => return tables::create(tx).map(|()| None),
        Format::One => start(tx)?,
        Format::Migrating => {}
    }
    let mut copy = Copy::resume(tx)?;
    let from = copy.run.clone();
    if copy.some(tx)? {
        return finish(tx).map(|()| None);
    }
    let mut count =
        |sql, args: &[Arg<'_>]| tx.own(sql, args)?.first().map_or(Ok(0), |row| row.int(0));
    let between = "SELECT count(*) FROM proviso_runs WHERE id >= ?1 AND id < ?2";
    let Progress { done, runs } = match before {
        Some(before) => before,
        None => Progress {
            done: count(between, &[Arg::Text(""), Arg::Text(&from)])?,
            runs: count("SELECT count(*) FROM proviso_runs", &[])?,
        },
    };
    Ok(Some(Progress {
        done: done + count(between, &[Arg::Text(&from), Arg::Text(&copy.run)])?,
        runs,
    }))
}

fn start(tx: &mut Transaction<'_>) -> Result<()> {
    let is_postgres = tx.connection.is_postgres();
    if is_postgres {
        // If something depends on the old ledger, say so while the old version can still be used.
        for sql in ["SAVEPOINT trial", "DROP TABLE proviso_ledger", "ROLLBACK TO trial"] {
            tx.own(sql, &[])?;
        }
        // Without one, a table that is published for replication cannot be changed.
        tx.own("ALTER TABLE proviso_meta ADD PRIMARY KEY (format)", &[])?;
    }
    tx.own(&format!("ALTER TABLE proviso_ledger RENAME TO {OLD_LEDGER}"), &[])?;
    NEW_COLUMNS
        .iter()
        .try_for_each(|column| tables::define(tx, &format!("ALTER TABLE {column}")))?;
    let mut new_tables = Vec::new();
    for table in tables::names() {
        new_tables.extend((!tx.connection.has_table(table)?).then_some(table));
    }
    tables::create(tx)?;
    if is_postgres {
        tx.own(&COPY_GRANTS.replace("NEW_TABLES", &new_tables.join(", ")), &[])?;
    }
    // As `tables::hashed` has it.
    let hash = if is_postgres {
        "encode(sha256(convert_to(key, 'UTF8')), 'hex')"
    } else {
        "proviso_sha256(key)"
    };
    for table in ["proviso_budgets", "proviso_spending", "proviso_keys"] {
        tx.own(&format!("UPDATE {table} SET key = substr({hash}, 1, 32)"), &[])?;
    }
    Ok(())
}

/// Format 1 kept no hash of a hold or of a row of the outbox. Each gets one now, unless it is not
/// the proposal that the ledger has.
fn finish(tx: &mut Transaction<'_>) -> Result<()> {
    drop_old_ledger(tx)?;
    tx.connection.turn().format = None;
    for page in [holds::open_rows, outbox::open_rows] {
        let mut after = String::new();
        while let rows @ [.., last] = &page(&mut tx.read(), &after)?[..] {
            rows.iter().try_for_each(|row| adopt(tx, row))?;
            after.clone_from(&last.id);
        }
    }
    Ok(())
}

fn drop_old_ledger(tx: &mut Transaction<'_>) -> Result<()> {
    let statement = format!("DROP TABLE {OLD_LEDGER}");
    if tx.connection.is_postgres() {
        return tx.own(&statement, &[]).map(drop);
    }
    // Zeroing its pages would put the whole table in the log, in one transaction.
    tx.own("PRAGMA secure_delete = OFF", &[])?;
    let dropped = tx.own(&statement, &[]);
    tx.own("PRAGMA secure_delete = ON", &[]).and(dropped).map(drop)
}

fn adopt(tx: &mut Transaction<'_>, Open { id, proposal, digest }: &Open) -> Result<()> {
    let gist =
        |proposal: &Proposal| (proposal.action.clone(), proposal.args.clone(), proposal.outcome);
    let recorded = proposals::latest(&mut tx.read(), id)?;
    if recorded.is_some_and(|recorded| proposal.as_ref().map(gist) == Some(gist(&recorded))) {
        let entry = Entry::new(Event::Migrated(Migrated { from: 1 })).about(id);
        ledger::append(tx, ledger::run_of(id), &[entry.with_state(digest.clone())])?;
    }
    Ok(())
}

/// The copying of entries, in order, into rows of the new ledger.
#[derive(Default)]
struct Copy {
    run: String,
    /// The last entry that was read.
    head: Head,
    agent: String,
    /// The entries of the next row, which end at `head`.
    lines: Vec<Line>,
    /// The runs that were started in this step, with their agents.
    agents: Vec<(String, String)>,
}

impl Copy {
    fn resume(tx: &mut Transaction<'_>) -> Result<Self> {
        let last =
            "SELECT run, seq + l.entries - 1, hash, (SELECT agent FROM proviso_runs WHERE id = run)
            FROM proviso_ledger l ORDER BY run DESC, seq DESC LIMIT 1";
        let Some(row) = tx.own(last, &[])?.pop() else {
            return Ok(Self {
                head: Head { entries: i64::MIN, hash: String::new() },
                ..Self::default()
            });
        };
        let head = Head { entries: row.int(1)?, hash: hex::encode(row.bytes(2)) };
        Ok(Self {
            run: row.text(0).to_owned(),
            head,
            agent: row.text(3).to_owned(),
            ..Self::default()
        })
    }

    /// Copies one step's worth, and says whether that was the end.
    fn some(&mut self, tx: &mut Transaction<'_>) -> Result<bool> {
        let next = format!(
            "SELECT seq, hash, at, kind, subject, body, data, run FROM {OLD_LEDGER}
             WHERE (run, seq) > (?1, ?2) ORDER BY run, seq LIMIT 256"
        );
        let (mut entries, mut bytes, mut is_done) = (0, 0, false);
        while !is_done && entries < STEP_ENTRIES && bytes < STEP_BYTES {
            let page = tx.own(&next, &[Arg::Text(&self.run), Arg::Int(self.head.entries)])?;
            (entries, is_done) = (entries + page.len(), page.len() < 256);
            for row in page {
                let line = Line::of_format_1(&row);
                bytes += line.bytes();
                self.add(
                    tx,
                    row.text(7),
                    Head { entries: row.int(0)?, hash: row.text(1).to_owned() },
                    line,
                )?;
            }
        }
        self.write_row(tx)?;
        for (run, agent) in &self.agents {
            tx.own(
                "UPDATE proviso_runs SET agent = ?2 WHERE id = ?1",
                &[Arg::Text(run), Arg::Text(agent)],
            )?;
        }
        Ok(is_done)
    }

    /// An entry that does not follow from the one before keeps a row to itself, with the hash that
    /// it had. So `verify` finds what it would have found.
    fn add(&mut self, tx: &mut Transaction<'_>, run: &str, head: Head, line: Line) -> Result<()> {
        if run != self.run {
            self.write_row(tx)?;
            (self.run, self.head, self.agent) = (run.to_owned(), Head::default(), String::new());
        }
        let follows = self.head.then(run, &line) == head;
        if !follows || self.lines.iter().map(Line::bytes).sum::<usize>() > ROW_BYTES {
            self.write_row(tx)?;
        }
        if let Ok(entry) = line.parse() {
            if let (Event::Start(started), 1) = (&entry.event, head.entries) {
                self.agent.clone_from(&started.name);
                self.agents.push((self.run.clone(), self.agent.clone()));
            }
            ledger::index_old(tx, run, &self.agent, head.entries, &entry)?;
        }
        self.head = head;
        self.lines.push(line);
        if follows { Ok(()) } else { self.write_row(tx) }
    }

    fn write_row(&mut self, tx: &mut Transaction<'_>) -> Result<()> {
        let lines = std::mem::take(&mut self.lines);
        if lines.is_empty() {
            Ok(())
        } else {
            ledger::write_row(tx, &self.run, &self.head, &Vec::from_iter(&lines))
        }
    }
}
