//! A ledger of any length in format 1, as SQL for either database.
//!
//! Its runs are those of the refund agent in tests/fixtures/format-1, each for a customer of its own.

use std::io::{Result, Write};

use serde_json::json;

pub const MANIFEST: &str = include_str!("../../fixtures/format-1/proviso.toml");

const COMPONENT: &str = "5a31e4ef3291a9ae21be6923d6c75ccc6b52310cee4484a48976fb284e865c62";
const NOW: &str = "2025-01-01T00:00:00Z";
const NOW_MICROS: u64 = 1_735_689_600_000_000;
const DAY_MICROS: u64 = 86_400_000_000;
const RUNS_PER_CHECKPOINT: usize = 50;

/// This run has so many log lines that no batch holds it whole, and a checkpoint in its middle.
pub const LONG_RUN: usize = 777;
const LOG_LINES: usize = 6_000;

const SHOP: &str = "
    CREATE TABLE orders (id TEXT PRIMARY KEY, customer_id TEXT, total DECIMAL(10,2));
    CREATE TABLE events (kind TEXT, order_id TEXT, amount DECIMAL(10,2));";

const TABLES: &str = "
    CREATE TABLE proviso_meta (format BIGINT NOT NULL);
    INSERT INTO proviso_meta VALUES (1);
    CREATE TABLE proviso_ledger (
        run TEXT NOT NULL, seq BIGINT NOT NULL, at TEXT NOT NULL, kind TEXT NOT NULL, subject TEXT,
        body TEXT NOT NULL, data TEXT, hash TEXT NOT NULL, PRIMARY KEY (run, seq)
    );
    CREATE TABLE proviso_runs (
        id TEXT PRIMARY KEY, entries BIGINT NOT NULL, head TEXT NOT NULL, checkpoint BIGINT
    ) WITHOUT ROWID;
    CREATE INDEX proviso_runs_since_checkpoint ON proviso_runs (id) WHERE checkpoint IS NULL;
    CREATE TABLE proviso_checkpoints (number BIGINT PRIMARY KEY, runs TEXT NOT NULL, hash TEXT NOT NULL);
    CREATE TABLE proviso_blobs (hash TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE proviso_budgets (key TEXT PRIMARY KEY, used TEXT NOT NULL, since BIGINT NOT NULL) WITHOUT ROWID;
    CREATE TABLE proviso_spending (
        key TEXT NOT NULL, at BIGINT NOT NULL, proposal TEXT NOT NULL, amount TEXT NOT NULL,
        PRIMARY KEY (key, at, proposal)
    ) WITHOUT ROWID;
    CREATE TABLE proviso_once (key TEXT PRIMARY KEY, proposal TEXT NOT NULL, caller TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE proviso_holds (id TEXT PRIMARY KEY, agent TEXT NOT NULL, expires BIGINT NOT NULL, body TEXT NOT NULL);
    CREATE INDEX proviso_holds_by_expiry ON proviso_holds (expires);
    CREATE TABLE proviso_outbox (
        id TEXT PRIMARY KEY, agent TEXT NOT NULL, state TEXT NOT NULL, due BIGINT NOT NULL, body TEXT NOT NULL
    );
    CREATE TABLE proviso_keys (
        agent TEXT NOT NULL, key TEXT NOT NULL, binding TEXT NOT NULL, run TEXT NOT NULL,
        holder TEXT NOT NULL, lease BIGINT NOT NULL, PRIMARY KEY (agent, key)
    ) WITHOUT ROWID;
    CREATE TABLE proviso_sessions (session TEXT NOT NULL, run TEXT NOT NULL, PRIMARY KEY (session, run)) WITHOUT ROWID;
    CREATE TABLE proviso_tokens (hash TEXT PRIMARY KEY, body TEXT NOT NULL);";

pub struct Generator {
    pub runs: usize,
    pub on_postgres: bool,
    /// In hex.
    pub sha256: fn(&[u8]) -> String,
}

pub struct Entry {
    pub at: String,
    pub kind: &'static str,
    pub subject: Option<String>,
    pub body: String,
    pub data: Option<String>,
}

/// What `verify` should find.
#[derive(Default)]
pub struct Written {
    pub entries: usize,
    pub checkpoints: usize,
    /// The last checkpoint's hash.
    head: String,
}

impl Written {
    pub fn anchor(&self) -> String {
        format!("{}:{}", self.checkpoints, self.head)
    }
}

/// Rows that are not yet written, by table.
#[derive(Default)]
struct Rows(std::collections::BTreeMap<&'static str, Vec<String>>);

impl Rows {
    /// Both databases take a quoted number for a BIGINT.
    fn add(&mut self, table: &'static str, cells: &[&str]) {
        self.add_nullable(table, &Vec::from_iter(cells.iter().copied().map(Some)));
    }

    fn add_nullable(&mut self, table: &'static str, cells: &[Option<&str>]) {
        let quote = |text: &str| format!("'{}'", text.replace('\'', "''"));
        let cells = Vec::from_iter(cells.iter().map(|cell| cell.map_or("NULL".into(), quote)));
        self.0.entry(table).or_default().push(format!("({})", cells.join(",")));
    }

    fn write(&mut self, out: &mut dyn Write) -> Result<()> {
        std::mem::take(&mut self.0).into_iter().try_for_each(|(table, rows)| {
            writeln!(out, "INSERT INTO proviso_{table} VALUES {};", rows.join(","))
        })
    }
}

fn micros(run: usize) -> u64 {
    run as u64 * 20_000
}

fn is_applied(run: usize) -> bool {
    run % 5 != 4
}

fn has_key(run: usize) -> bool {
    run.is_multiple_of(4)
}

fn amount(run: usize) -> String {
    format!("{}.{:02}", 1 + run * 7 % 70, run * 13 % 100)
}

impl Generator {
    /// The id of the run with this number, from 0.
    pub fn id(&self, run: usize) -> String {
        const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
        let random = (run as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 4;
        let bits = u128::from(NOW_MICROS + micros(run)) << 60 | u128::from(random);
        (0..23).rev().map(|place| char::from(DIGITS[(bits >> (5 * place)) as usize % 32])).collect()
    }

    pub fn entries(&self, run: usize) -> Vec<Entry> {
        let (order, customer, amount) = (format!("A-{run}"), format!("C-{run}"), amount(run));
        let proposal = format!("{}.1", self.id(run));
        let mut entries = Vec::new();
        let mut add = |kind, body: String, data: Option<String>| {
            let micros = micros(run) + entries.len() as u64 * 3;
            let seconds = micros / 1_000_000;
            let (day, hour, minute) =
                (1 + seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
            let second = format!("{:02}.{:06}", seconds % 60, micros % 1_000_000);
            let at = format!("2025-01-{day:02}T{hour:02}:{minute:02}:{second}Z");
            let subject = (kind == "proposal").then(|| proposal.clone());
            entries.push(Entry { at, kind, subject, body, data });
        };

        let sources = json!({"proviso.toml": MANIFEST}).to_string();
        let (policy, seed) = (self.digest(&sources), self.digest(&order));
        let key = if has_key(run) { format!(r#""key":"ticket-{run}","#) } else { String::new() };
        let agent = format!(r#"{{"component":"{COMPONENT}","input":"{order}","seed":"{seed}"}}"#);
        let start = format!(
            r#"{{"caller":{{"customer_id":"{customer}"}},"now":"{NOW}","policy":"{policy}","name":"default",{key}"agent":{agent}}}"#
        );
        add("start", start, Some(sources));

        // One answer in a hundred is large enough to be a blob.
        let note = match run % 100 {
            42 => format!(r#","note":"{}""#, format!("Don't fold {order}. ").repeat(80)),
            _ => String::new(),
        };
        let args = format!(r#"{{"order_id":"{order}"}}"#);
        let read = format!(r#"{{"function":"query","name":"order","args":{args},"ok":true}}"#);
        add("read", read, Some(format!(r#"{{"id":"{order}","total":"{amount}"{note}}}"#)));
        for line in 0..if run == LONG_RUN { LOG_LINES } else { 0 } {
            add("log", format!(r#"{{"level":"info","text":"line {line}"}}"#), None);
        }

        let head = format!(
            r#""id":"{proposal}","action":"refund","args":{{"amount":"{amount}","order_id":"{order}"}}"#
        );
        let total = if is_applied(run) { &amount } else { "0.50" };
        let figures = format!(r#""figures":{{"args.amount":"{amount}","order.total":"{total}"}}"#);
        let facts = format!(
            r#""now":"{NOW}","facts":{{"values":{{"order":{{"id":"{order}","customer_id":"{customer}","total":"{total}"}}}}}}"#
        );
        let output = if is_applied(run) {
            let checks = format!(
                r#"{{"id":"CHK_WITHIN_TOTAL","status":"pass",{figures}}},{{"id":"BUDGET_DAILY","status":"pass","figures":{{"amount":"{amount}","max":"200","used":"0"}}}}"#
            );
            let effect = format!(r#"{{"effect":1,"values":["{order}","{amount}"],"rows":1}}"#);
            add(
                "proposal",
                format!(r#"{{{head},"outcome":"applied","checks":[{checks}]}}"#),
                Some(format!(r#"{{{facts},"used":["0"],"effects":[{effect}]}}"#)),
            );
            format!("I have refunded {amount} for order {order}.")
        } else {
            let reason = r#""reason":"CHK_WITHIN_TOTAL failed""#;
            let check =
                format!(r#"{{"id":"CHK_WITHIN_TOTAL","status":"fail",{reason},{figures}}}"#);
            add(
                "proposal",
                format!(
                    r#"{{{head},"outcome":"rejected","stage":"check",{reason},"checks":[{check}]}}"#
                ),
                Some(format!("{{{facts}}}")),
            );
            format!("I could not refund order {order}: CHK_WITHIN_TOTAL failed.")
        };
        add("end", format!(r#"{{"status":"ok","output":"{output}"}}"#), None);
        entries
    }

    /// Writes one transaction, in which a `;` only ever ends a statement.
    pub fn write(&self, out: &mut dyn Write) -> Result<Written> {
        let tables = match self.on_postgres {
            true => TABLES.replace(" WITHOUT ROWID", "").replace(" TEXT", " TEXT COLLATE \"C\""),
            false => TABLES.to_owned(),
        };
        writeln!(out, "BEGIN;{SHOP}{tables}")?;
        let (mut written, mut rows, mut heads) = (Written::default(), Rows::default(), Vec::new());
        for run in 0..self.runs {
            let (id, entries) = (self.id(run), self.entries(run));
            let mut head = String::new();
            for (Entry { at, kind, subject, body, data }, seq) in entries.iter().zip(1usize..) {
                let data = data.as_ref().map(|data| {
                    if *kind != "start" && data.len() <= 1024 {
                        return data.clone();
                    }
                    let hash = self.digest(data);
                    if *kind != "start" || run == 0 {
                        rows.add("blobs", &[&hash, data]);
                    }
                    format!("sha256:{hash}")
                });
                let number = seq.to_string();
                let (subject, data) = (subject.as_deref(), data.as_deref());
                let fields =
                    [Some(&*id), Some(&number), Some(at), Some(kind), subject, Some(body), data];
                head = self.hash(&[&[Some(&*head)], &fields[..]].concat());
                rows.add_nullable("ledger", &[&fields[..], &[Some(&head)]].concat());
                if seq == LOG_LINES / 2 {
                    heads.push(json!([id, seq, head]));
                    self.checkpoint(&mut heads, &mut rows, &mut written);
                }
            }
            written.entries += entries.len();
            let checkpoint = (written.checkpoints + 1).to_string();
            rows.add("runs", &[&id, &entries.len().to_string(), &head, &checkpoint]);
            heads.push(json!([id, entries.len(), head]));
            self.working_state(run, &mut rows);
            if heads.len() == RUNS_PER_CHECKPOINT || run + 1 == self.runs {
                self.checkpoint(&mut heads, &mut rows, &mut written);
                rows.write(out)?;
            }
        }
        writeln!(out, "COMMIT;")?;
        Ok(written)
    }

    /// The hashes in these rows have the size and spread of real ones, and match no later request.
    fn working_state(&self, run: usize, rows: &mut Rows) {
        let (id, amount) = (self.id(run), amount(run));
        let hash = |what: &str| self.digest(&format!("{what} {run}"));
        if has_key(run) {
            rows.add("keys", &["default", &format!("ticket-{run}"), &hash("key"), &id, &id, "0"]);
        }
        if is_applied(run) {
            let proposal = format!("{id}.1");
            let key = json!(["refund", "BUDGET_DAILY", format!("\"C-{run}\""), null]).to_string();
            rows.add("budgets", &[&key, &amount, &(NOW_MICROS - DAY_MICROS).to_string()]);
            rows.add("spending", &[&key, &NOW_MICROS.to_string(), &proposal, &amount]);
            rows.add("once", &[&format!("refund {}", hash("order")), &proposal, &hash("caller")]);
        }
    }

    fn checkpoint(
        &self,
        heads: &mut Vec<serde_json::Value>,
        rows: &mut Rows,
        so_far: &mut Written,
    ) {
        so_far.checkpoints += 1;
        let (number, runs) = (so_far.checkpoints.to_string(), json!(heads).to_string());
        so_far.head = self.hash(&[Some(&so_far.head), Some(&number), Some(&runs)]);
        rows.add("checkpoints", &[&number, &runs, &so_far.head]);
        heads.clear();
    }

    fn digest(&self, text: &str) -> String {
        (self.sha256)(text.as_bytes())
    }

    /// Each field is its length as eight big-endian bytes and then its UTF-8. NULL is eight `0xff`.
    fn hash(&self, fields: &[Option<&str>]) -> String {
        let mut bytes = Vec::new();
        for field in fields {
            bytes.extend(field.map_or(u64::MAX, |text| text.len() as u64).to_be_bytes());
            bytes.extend_from_slice(field.unwrap_or_default().as_bytes());
        }
        (self.sha256)(&bytes)
    }
}
