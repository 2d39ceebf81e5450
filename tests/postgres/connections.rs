//! Roles, TLS, and a server that goes away.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use proviso::{Host, Outcome, Request, Status};
use rigs::cluster::Cluster;
use serde_json::json;

use super::{project, url};
use crate::support::{Project, Ran, each, guest, line, program};

const SCHEMA: &str = "CREATE TABLE notes (id serial, text text);";
const MANIFEST: &str = r#"
    queries.next.one = "SELECT nextval('notes_id_seq') AS id"
    queries.encrypted.one = "SELECT current_setting('ssl') AS ssl"
    actions.note = { budgets = [{ id = "TWO", max = 2, window = "24h" }], effects = [{ sql = "INSERT INTO notes (text) VALUES ('x')" }] }"#;

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn reads_cannot_write_and_staging_needs_only_a_role_that_reads() {
    let project = project(SCHEMA, MANIFEST);
    project.cli(&["query", "next"]).exits(2).says("read-only transaction");
    project.propose("note", json!({}));

    project
        .execute("DROP ROLE IF EXISTS stager; CREATE ROLE stager LOGIN IN ROLE pg_read_all_data");
    let (reading, script) = (
        url(&project).replace("postgres@", "stager@"),
        json!([["propose", "note", "{}"], ["propose", "note", "{}"]]),
    );
    let stage = [
        "run",
        &script.to_string(),
        "--agent",
        &guest("puppet"),
        "--json",
        "--database",
        &reading,
        "--stage",
        "staged.jsonl",
    ];
    assert_eq!(
        each(&project.cli(&stage).exits(0).json()["proposals"], "outcome"),
        json!(["staged", "rejected"])
    );
    project
        .cli(&["apply", "staged.jsonl", "--database", &reading])
        .exits(1)
        .says("permission denied");
    project.cli(&["apply", "staged.jsonl"]).exits(0).says("1 applied");
    assert_eq!(project.rows("SELECT count(*) FROM notes"), json!([[2]]));
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn tls_is_verified_when_the_url_asks_and_no_error_shows_the_password() {
    let cluster = Cluster::new(&program("PROVISO_TEST_POSTGRES"), "ssl = on").unwrap();
    let data = cluster.folder.path().join("data");
    for name in ["server", "stranger"] {
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -out {name}.crt -subj /CN={name} \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        );
        Ran::of(Command::new("openssl").args(request.split_whitespace()).current_dir(&data))
            .exits(0);
    }
    std::fs::set_permissions(data.join("server.key"), PermissionsExt::from_mode(0o600)).unwrap();
    cluster.own(&data.join("server.key")).unwrap();
    let rules =
        "hostssl all careful 127.0.0.1/32 scram-sha-256\nhost all postgres 127.0.0.1/32 trust\n";
    std::fs::write(data.join("pg_hba.conf"), rules).unwrap();
    cluster.start().unwrap();

    let project = Project::on_postgres(&cluster.url(), SCHEMA, MANIFEST);
    project.execute("CREATE ROLE careful LOGIN PASSWORD 'hunter2'");
    let careful = url(&project).replace("postgres@", "careful:hunter2@");
    let with = |url: String| {
        let ran = project.cli(&["query", "encrypted", "--database", &url]);
        assert!(!ran.err.contains("hunter"), "{ran:?}");
        ran
    };
    let verified = |root: &str| {
        format!("{careful}?sslmode=verify-full&sslrootcert={}/{root}.crt", data.display())
    };
    with(format!("{careful}?sslmode=require")).exits(0);
    with(verified("server")).exits(0);
    with(verified("stranger")).exits(2).says("invalid peer certificate");
    with(verified("server").replace("127.0.0.1", "localhost")).exits(2).says("not valid for name");
    with(format!("{careful}?sslmode=verify-full")).exits(2).says("invalid peer certificate");
    with(format!("{careful}?sslmode=disable")).exits(2).says("no encryption");
    with(format!("{careful}?sslmode=verify")).exits(2).says("`sslmode` must be");
    with(careful.replace("hunter2", "hunter3")).exits(2).says("password authentication failed");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
async fn a_restart_gives_errors_and_then_recovery() {
    let cluster = Cluster::new(&program("PROVISO_TEST_POSTGRES"), "").unwrap();
    cluster.start().unwrap();
    let project = Project::on_postgres(&cluster.url(), SCHEMA, MANIFEST);
    let host = Host::open(project.path("proviso.toml")).await.unwrap();
    let note = async || host.apply(Request::default(), &line("note", json!({}))).await.unwrap();
    assert_eq!(note().await.proposals[0].outcome, Outcome::Applied);

    cluster.stop().unwrap();
    let down = note().await;
    assert_eq!((down.status, down.proposals[0].outcome), (Status::Error, Outcome::Failed));
    assert!(down.error.unwrap().contains("cannot open PostgreSQL database"));

    cluster.start().unwrap();
    assert_eq!(note().await.proposals[0].outcome, Outcome::Applied);
    assert_eq!(note().await.proposals[0].outcome, Outcome::Rejected);
    project.cli(&["verify"]).exits(0);
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn a_fact_that_its_role_cannot_lock_is_still_read_whole() {
    let project = project(
        "CREATE TABLE blocked (id int); INSERT INTO blocked VALUES (1);
         ALTER TABLE blocked ENABLE ROW LEVEL SECURITY; CREATE POLICY see ON blocked FOR SELECT USING (true);
         CREATE TABLE customers (id uuid);",
        r#"actions.pay = { facts.block.one = "SELECT id FROM blocked", checks = [{ id = "FREE", require = "block == null" }] }
        actions.find = { args.id = "string", facts.found.one = "SELECT id FROM customers WHERE id = ${args.id}" }"#,
    );
    let role = format!("gate_{}", std::process::id());
    project.execute(&format!(
        "CREATE ROLE {role} LOGIN; GRANT CREATE ON SCHEMA public TO {role};
         GRANT SELECT, UPDATE ON blocked TO {role}; GRANT SELECT ON customers TO {role}"
    ));
    let find = |id: &str| line("find", json!({"id": id}));
    let lines =
        [&*line("pay", json!({})), &find("oops"), &find("0e37df36-f698-11e6-8dd4-cb9ced3df976")];
    let proposals = project.apply_with(
        &lines,
        &["--database", &url(&project).replace("postgres@", &format!("{role}@"))],
    );
    assert_eq!(each(&json!(proposals), "outcome"), json!(["rejected", "rejected", "applied"]));
    assert_eq!(proposals[0]["reason"], "FREE failed");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
async fn a_server_that_stops_answering_fails_the_proposal_and_is_replaced() {
    let project = project(SCHEMA, &format!("limits.sql_time = '2s'\n{MANIFEST}"));
    let server = url(&project).split(['@', '/']).nth(3).unwrap().to_owned();
    let relay = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let through = url(&project).replace(&server, &relay.local_addr().unwrap().to_string());
    // It stops passing on the bytes of the connections that are open, and leaves them open.
    let (freeze, frozen) = tokio::sync::watch::channel(());
    tokio::spawn(async move {
        while let Ok((mut near, _)) = relay.accept().await {
            let (mut far, mut frozen) =
                (tokio::net::TcpStream::connect(&server).await.unwrap(), frozen.clone());
            frozen.mark_unchanged();
            tokio::spawn(async move {
                tokio::select! {
                    _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                    _ = frozen.changed() => std::future::pending().await,
                }
            });
        }
    });
    let host = Host::builder(project.path("proviso.toml"))
        .database(format!("{through}?connections=3"))
        .open()
        .await
        .unwrap();
    let note = async || host.apply(Request::default(), &line("note", json!({}))).await.unwrap();
    assert_eq!(note().await.proposals[0].outcome, Outcome::Applied);
    freeze.send(()).unwrap();
    // By then the host has to ask again whether the agent is paused.
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    let stuck = note().await;
    assert_eq!(stuck.status, Status::Error);
    crate::support::has(&json!(stuck.error), "did not answer");
    assert_eq!(note().await.proposals[0].outcome, Outcome::Applied);
}
