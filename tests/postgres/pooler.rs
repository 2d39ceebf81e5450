//! Through PgBouncer, the application gets the server connection after Proviso, or in between.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use proviso::{Host, Outcome, Request};
use serde_json::json;
use tempfile::TempDir;

use super::{project, url};
use crate::support::service::wait_until;
use crate::support::{Project, line, postgres, program};

const SCHEMA: &str = "
    CREATE TYPE status AS ENUM ('open');
    CREATE TYPE mood AS ENUM ('calm');
    CREATE TABLE orders (id int PRIMARY KEY, status status DEFAULT 'open', moods mood[] DEFAULT '{calm}');
    CREATE TABLE notes (order_id int);
    INSERT INTO orders VALUES (1);
    DO $$ BEGIN
        EXECUTE format('ALTER DATABASE %I SET TimeZone = ''Asia/Tokyo''', current_database());
        EXECUTE format('ALTER DATABASE %I SET statement_timeout = ''7min''', current_database());
    END $$;";

const MANIFEST: &str = r#"
    queries.orders.many = "SELECT id, status FROM orders"
    queries.moods.many = "SELECT moods FROM orders"
    [actions.note]
    facts.order.one = "SELECT min(id) AS id FROM orders"
    budgets = [{ id = "TEN", max = 10, window = "24h" }]
    effects = [{ sql = "INSERT INTO notes VALUES (${order.id})" }]"#;

const SESSION: &str = "
    SELECT name || ' = ' || setting FROM pg_settings WHERE name <> 'application_name'
    UNION ALL SELECT 'advisory lock ' || objid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
    UNION ALL SELECT 'temporary ' || relname FROM pg_class WHERE relnamespace = pg_my_temp_schema()
    UNION ALL SELECT 'prepared ' || statement FROM pg_prepared_statements
    UNION ALL SELECT 'listening on ' || pg_listening_channels()";

struct Bouncer {
    url: String,
    child: Child,
    _folder: TempDir,
}

impl Bouncer {
    fn start(project: &Project, mode: &str, connections: usize) -> Self {
        const NOBODY: u32 = 65534;
        let (server, database) = url(project).rsplit_once('/').unwrap();
        let server_port = server.rsplit_once(':').unwrap().1;
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let settings = format!(
            "[databases]\n{database} = host=127.0.0.1 port={server_port} user=postgres\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = any\npool_mode = {mode}\ndefault_pool_size = {connections}\n"
        );
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("pgbouncer.ini");
        std::fs::write(&path, settings).unwrap();
        let mut command = Command::new(program("PROVISO_TEST_PGBOUNCER"));
        // PgBouncer will not run as root.
        if path.metadata().unwrap().uid() == 0 {
            for path in [folder.path(), &path] {
                std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
            }
            command.uid(NOBODY).gid(NOBODY);
        }
        let child = command.arg("--quiet").arg(path).spawn().unwrap();
        let url = format!("postgres://postgres@127.0.0.1:{port}/{database}");
        let mut bouncer = Self { url, child, _folder: folder };
        wait_until("PgBouncer answers", || {
            assert_eq!(bouncer.child.try_wait().unwrap(), None, "PgBouncer has ended");
            postgres::run(&bouncer.url, "SELECT 1").is_ok()
        });
        bouncer
    }
}

impl Drop for Bouncer {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[track_caller]
fn leaves_nothing_behind(project: &Project, command: &[&str]) {
    let bouncer = Bouncer::start(project, "transaction", 1);
    let session = || postgres::run(&bouncer.url, SESSION).unwrap();
    let before = session();
    assert!(before.contains(&"statement_timeout = 420000".to_owned()), "{before:#?}");
    project.cli(&[command, &["--database", &bouncer.url]].concat()).exits(0);
    let left = Vec::from_iter(session().into_iter().filter(|line| !before.contains(line)));
    assert_eq!(left, [""; 0], "after {command:?}");
    postgres::run(&bouncer.url, "INSERT INTO notes VALUES (2)").unwrap();
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer: cargo xtask test --all"]
fn commands_that_read_leave_nothing_on_the_connection() {
    let project = project(SCHEMA, MANIFEST);
    project.propose("note", json!({}));
    for command in [&["check"][..], &["query", "orders"], &["verify"]] {
        leaves_nothing_behind(&project, command);
    }
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer: cargo xtask test --all"]
fn apply_leaves_nothing_on_the_connection() {
    let project = project(SCHEMA, MANIFEST);
    project.write("note.jsonl", line("note", json!({})));
    // The first makes Proviso's tables.
    for _ in 0..2 {
        leaves_nothing_behind(&project, &["apply", "note.jsonl"]);
    }
    assert_eq!(project.rows("SELECT count(*) FROM notes WHERE order_id = 1"), json!([[2]]));
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer: cargo xtask test --all"]
fn a_locked_fact_needs_two_connections_and_says_so() {
    let project = project(
        SCHEMA,
        &format!("limits.sql_time = '500ms'\n{}", MANIFEST.replace("min(id) AS ", "")),
    );
    project.write("note.jsonl", line("note", json!({})));
    let bouncer = Bouncer::start(&project, "transaction", 1);
    let ran = project.cli(&[
        "apply",
        "note.jsonl",
        "--database",
        &format!("{}?connect_timeout=1", bouncer.url),
    ]);
    ran.exits(1).says("if there is a pooler, give it more connections");
    assert_eq!(project.rows("SELECT count(*) FROM notes"), json!([[0]]));
}

/// Two hosts, whose transactions take turns on a few connections, each with a lock and a budget.
async fn budgets_hold_through(mode: &str, connections: usize) {
    let locking = MANIFEST.replace("min(id) AS id", "id, status, moods");
    let project =
        project(SCHEMA, &format!("limits.lock_time = '60s'\nlimits.sql_time = '60s'\n{locking}"));
    let bouncer = Bouncer::start(&project, mode, connections);
    let mut notes = Vec::new();
    for name in ["one", "two"] {
        let url = format!("{}?connections=3&application_name={name}", bouncer.url);
        let host = Host::builder(project.path("proviso.toml")).database(url).open().await.unwrap();
        for host in vec![host; 15] {
            notes.push(tokio::spawn(async move {
                host.apply(Request::default(), &line("note", json!({}))).await
            }));
        }
    }
    let mut outcomes = Vec::new();
    for note in notes {
        outcomes.push(note.await.unwrap().unwrap().proposals[0].outcome);
    }
    outcomes.sort();
    assert_eq!(outcomes, [vec![Outcome::Applied; 10], vec![Outcome::Rejected; 20]].concat());
    assert_eq!(project.rows("SELECT count(*) FROM notes"), json!([[10]]));
    project.cli(&["verify", "--database", &bouncer.url]).exits(0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and PgBouncer: cargo xtask test --all"]
async fn hosts_work_in_transaction_mode() {
    budgets_hold_through("transaction", 4).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and PgBouncer: cargo xtask test --all"]
async fn hosts_work_in_session_mode() {
    budgets_hold_through("session", 10).await;
}
