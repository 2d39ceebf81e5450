//! Migrates a long format-1 ledger under kills. It reads /proc, so it needs Linux.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rigs::cluster::Cluster;
use rigs::format_1::{Generator, MANIFEST, Written};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::debian;
use crate::shell::{build, output, target};

/// Well above what a migration takes, and well below the size of its ledger.
const MAX_PEAK_KIB: u64 = 128 << 10;

/// Runs the statements on standard input, and prints the first cell of each row.
const SQLITE_SHELL: &str = "
import sqlite3, sys
database, statement = sqlite3.connect(sys.argv[1], isolation_level=None), ''
for line in sys.stdin:
    *whole, statement = (statement + line).split(';')
    for sql in whole:
        for row in database.execute(sql):
            print(row[0])
database.close()
";

#[derive(clap::Args)]
pub struct Migration {
    /// How many runs the ledger has
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Use a scratch PostgreSQL cluster, and not SQLite
    #[arg(long)]
    postgres: bool,
    /// How many times to kill the migration
    #[arg(long, default_value_t = 3)]
    kills: u32,
    /// Measure this build of proviso, and build nothing
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

pub fn measure(migration: Migration) -> Result<()> {
    let binary = match migration.binary {
        Some(binary) => binary.canonicalize()?,
        None => build("proviso", true)?,
    };
    let scratch = target()?.join("tmp");
    fs::create_dir_all(&scratch)?;
    let folder = tempfile::TempDir::with_prefix_in("migration-", scratch)?;
    let database = Database::new(folder.path(), migration.postgres)?;
    fs::write(folder.path().join("proviso.toml"), MANIFEST)?;
    let proviso = |args: &[&str]| {
        let mut command = Command::new(&binary);
        command.current_dir(folder.path()).args(args).args(["--database", &database.url()]);
        command
    };

    let runs = migration.runs as usize;
    let sha256 = |bytes: &[u8]| format!("{:x}", Sha256::digest(bytes));
    eprintln!("Writing {runs} runs in format 1");
    let written = database.fill(&Generator { runs, on_postgres: migration.postgres, sha256 })?;
    let before = database.bytes()?;

    let (mut time, mut peak, mut kills) = (Duration::ZERO, 0, 0);
    loop {
        // Short enough for the kills to fall inside the migration, and different each time.
        let life = Duration::from_micros(2) * migration.runs * (kills + 1);
        let attempt = attempt(proviso(&["holds"]), (kills < migration.kills).then_some(life))?;
        (time, peak) = (time + attempt.time, peak.max(attempt.peak_kib));
        if !attempt.was_killed {
            break;
        }
        kills += 1;
        eprintln!("Killed after {:.1?}", attempt.time);
    }
    let after = database.bytes()?;

    let started = Instant::now();
    let verified = proviso(&["verify", "--json", "--anchor", &written.anchor()]).output()?;
    let report = String::from_utf8_lossy(&verified.stdout);
    ensure!(verified.status.success(), "`verify` failed: {report}");
    let report: Value = serde_json::from_str(&report)?;
    ensure!(
        report["runs"] == runs && report["entries"] == written.entries,
        "{runs} runs and {} entries were written, and `verify` found {report}",
        written.entries
    );

    println!("{runs} runs, {} entries", written.entries);
    println!("migration: {time:.1?} in all, {kills} kills, peak memory {} MiB", peak / 1024);
    ensure!(peak < MAX_PEAK_KIB, "the memory of a migration has to be bounded");
    for (when, (in_use, on_disk)) in [("before", before), ("after", after)] {
        println!("{when}: {in_use} bytes in use, {} a run; {on_disk} on disk", in_use / runs);
    }
    println!("verify with the old anchor: ok in {:.1?}", started.elapsed());
    ensure!(database.number("SELECT format FROM proviso_meta")? > 1, "it is still in format 1");
    ensure!(kills == migration.kills, "it ended before every kill was made: use more runs");
    Ok(())
}

struct Attempt {
    time: Duration,
    peak_kib: u64,
    was_killed: bool,
}

/// Runs it to its end, or until `life` after its first progress line. Those lines are passed on.
fn attempt(mut command: Command, life: Option<Duration>) -> Result<Attempt> {
    let log = tempfile::NamedTempFile::new()?;
    let started = Instant::now();
    let mut child = command.stdout(Stdio::null()).stderr(log.reopen()?).spawn()?;
    let (mut unread, mut migrating_since, mut peak_kib) = (File::open(log.path())?, None, 0);
    loop {
        peak_kib = peak_kib.max(peak_memory(child.id()).unwrap_or(0));
        if migrating_since.zip(life).is_some_and(|(since, life)| Instant::now() > since + life) {
            child.kill()?;
        }
        let status = child.try_wait()?;
        if std::io::copy(&mut unread, &mut std::io::stderr())? > 0 {
            migrating_since.get_or_insert_with(Instant::now);
        }
        if let Some(status) = status {
            let was_killed = life.is_some() && status.code().is_none();
            ensure!(status.success() || was_killed, "the migration failed: {status}");
            return Ok(Attempt { time: started.elapsed(), peak_kib, was_killed });
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The most that a process has had resident, in KiB.
fn peak_memory(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

enum Database {
    Sqlite(PathBuf),
    Postgres { cluster: Cluster, psql: PathBuf },
}

impl Database {
    fn new(folder: &Path, on_postgres: bool) -> Result<Self> {
        if !on_postgres {
            return Ok(Self::Sqlite(folder.join("shop.db")));
        }
        let bin = debian::postgres()?;
        let cluster = Cluster::new(&bin, "")?;
        cluster.start()?;
        // The folder may hold links to the server's programs only.
        let beside = bin.join("initdb").canonicalize()?.with_file_name("psql");
        Ok(Self::Postgres { cluster, psql: if beside.exists() { beside } else { "psql".into() } })
    }

    fn url(&self) -> String {
        match self {
            Self::Sqlite(path) => format!("sqlite:{}", path.display()),
            Self::Postgres { cluster, .. } => format!("{}/postgres", cluster.url()),
        }
    }

    fn shell(&self) -> Command {
        let (program, args) = match self {
            Self::Sqlite(path) => {
                ("python3".into(), ["-c", SQLITE_SHELL, &path.to_string_lossy()].map(String::from))
            }
            Self::Postgres { psql, .. } => {
                (psql.clone(), ["-XqAt", "--set=ON_ERROR_STOP=1", &self.url()].map(String::from))
            }
        };
        let mut shell = Command::new(program);
        shell.args(args);
        shell
    }

    fn fill(&self, generator: &Generator) -> Result<Written> {
        let mut shell = self.shell().stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
        let mut input = BufWriter::new(shell.stdin.take().context("no pipe")?);
        let written = generator.write(&mut input)?;
        let last = if generator.on_postgres { "VACUUM ANALYZE" } else { "PRAGMA journal_mode=WAL" };
        writeln!(input, "{last};")?;
        drop(input.into_inner()?);
        ensure!(shell.wait()?.success(), "cannot fill the database");
        Ok(written)
    }

    fn number(&self, query: &str) -> Result<usize> {
        let (reader, mut writer) = std::io::pipe()?;
        writeln!(writer, "{query};")?;
        drop(writer);
        let answer = output(self.shell().stdin(reader));
        Ok(answer.with_context(|| format!("`{query}` failed"))?.parse()?)
    }

    /// Those that tables and indexes use, and those of the whole database.
    fn bytes(&self) -> Result<(usize, usize)> {
        let [in_use, on_disk] = match self {
            Self::Sqlite(_) => [
                "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
            ],
            Self::Postgres { .. } => [
                "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables",
                "SELECT pg_database_size(current_database())",
            ],
        };
        Ok((self.number(in_use)?, self.number(on_disk)?))
    }
}
