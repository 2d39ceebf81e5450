//! Migrating a ledger that takes many batches.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::Duration;

use rigs::format_1::{Generator, LONG_RUN, MANIFEST, Written};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::migrate;
use crate::support::{Project, Ran, each, postgres};

struct Long {
    project: Project,
    generator: Generator,
    written: Written,
}

impl Long {
    fn new(runs: usize) -> Self {
        Self::on(Project::new("", ""), runs)
    }

    fn on(project: Project, runs: usize) -> Self {
        let url = project.postgres.as_ref().map_or("sqlite:shop.db", |database| &database.url);
        project.write("proviso.toml", MANIFEST.replace("sqlite:shop.db", url));
        project.write("shop.db", "");
        let sha256 = |bytes: &[u8]| hex::encode(Sha256::digest(bytes));
        let generator = Generator { runs, on_postgres: project.postgres.is_some(), sha256 };
        let mut sql = Vec::new();
        let written = generator.write(&mut sql).unwrap();
        project.execute(&String::from_utf8(sql).unwrap());
        project.execute("ANALYZE");
        Self { project, generator, written }
    }

    fn start_migrating(&self) -> Child {
        let mut holds = self.project.command(&["holds"]);
        holds.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    }

    #[track_caller]
    fn is_whole(&self) {
        let Self { project, generator, written } = self;
        let json = |args: &[&str]| project.cli(&[args, &["--json"]].concat()).exits(0).json();
        assert_eq!(
            json(&["verify", "--anchor", &written.anchor()]),
            json!({
                "ok": true, "problems": [], "anchor": written.anchor(), "unanchored": 0,
                "runs": generator.runs, "entries": written.entries, "checkpoints": written.checkpoints,
            })
        );

        for end in [100, LONG_RUN + 50, generator.runs - 1] {
            let listed = json(&["log", "-n", "100", "--before", &generator.id(end)])["runs"].take();
            let ids = (end - 100..end).rev().map(|run| generator.id(run));
            assert_eq!(each(&listed, "run"), Value::from_iter(ids));
            for run in listed.as_array().unwrap() {
                let counts = run["outcomes"].as_object().unwrap().values();
                assert!(run["status"] == "ok" && counts.eq([1].iter()), "{run}");
            }
        }

        let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        let spread = (42..generator.runs).step_by(generator.runs / 5);
        for run in spread.chain([0, LONG_RUN, LONG_RUN + 1, LONG_RUN + 2, generator.runs - 1]) {
            let shown = json(&["show", &generator.id(run)])["entries"].take();
            let entries = generator.entries(run);
            let entries = entries.iter().map(|entry| {
                let data = entry.data.as_deref().map(parse);
                json!({"at": entry.at, "kind": entry.kind, "body": parse(&entry.body), "data": data})
            });
            let entries = Value::from_iter(entries);
            for field in ["at", "kind", "body", "data"] {
                assert!(each(&shown, field) == each(&entries, field), "`{field}` of run {run}");
            }
        }
    }
}

#[test]
fn a_migration_that_is_killed_again_and_again_loses_nothing() {
    let long = Long::new(8_000);
    let (mut pause, mut left_halfway) = (Duration::from_millis(10), 0);
    // Each process lives twice as long as the last, so kills land all along the way at any speed.
    loop {
        let mut child = long.start_migrating();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let mut printed = Vec::new();
        if lines
            .by_ref()
            .inspect(|line| printed.push(line.clone()))
            .any(|l| l.contains("migrating"))
        {
            std::thread::sleep(pause);
            child.kill().unwrap();
        }
        if let Some(code) = child.wait().unwrap().code() {
            assert_eq!(code, 0, "{printed:#?} {:#?}", Vec::from_iter(lines));
            break;
        }
        // A reader gets the whole ledger, or is told why not.
        let log = long.project.cli(&["log", "-n", "1"]);
        if log.code == 0 {
            log.says(&long.generator.id(long.generator.runs - 1));
        } else {
            log.says("migrat");
            let verified = long.project.cli(&["verify"]);
            // On PostgreSQL, the last commit of the process that was killed can still have landed.
            if verified.code != 0 {
                verified.says("migrat");
            }
            left_halfway += 1;
        }
        pause *= 2;
    }
    migrate(&long.project);
    long.is_whole();
    assert!(left_halfway > 0, "no kill fell inside the migration");
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn on_postgres_a_view_of_the_old_ledger_stops_the_migration_before_it_starts() {
    let long = Long::on(Project::on_postgres(&postgres::server(), "", ""), 2_000);
    long.project.execute("CREATE VIEW recent AS SELECT * FROM proviso_ledger");
    long.project.cli(&["holds"]).exits(2).says("other objects depend on it");
    assert_eq!(long.project.rows("SELECT format FROM proviso_meta"), json!([[1]]));
    long.project.execute("DROP VIEW recent");
    migrate(&long.project);
    long.is_whole();
}

#[test]
fn processes_that_migrate_at_once_all_succeed() {
    let long = Long::new(2_000);
    long.is_whole();
    for child in [(); 3].map(|()| long.start_migrating()) {
        Ran::from(child.wait_with_output().unwrap()).exits(0);
    }
    migrate(&long.project);
    long.is_whole();
}
