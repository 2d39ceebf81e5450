//! Sending statements together changes neither what they mean nor how long they may take.

use proviso::{Host, Outcome, Request};
use serde_json::json;

use super::project;
use crate::support::{has, line};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
async fn a_check_sees_what_the_deferred_triggers_of_those_before_it_wrote() {
    let project = project(
        "CREATE TABLE wallets (id int PRIMARY KEY, balance int);
         CREATE TABLE payments (wallet int);
         INSERT INTO wallets SELECT generate_series(0, 9), 3;
         CREATE FUNCTION charge() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             UPDATE wallets SET balance = balance - 1 WHERE id = NEW.wallet;
             RETURN NULL;
         END $$;
         CREATE CONSTRAINT TRIGGER charge AFTER INSERT ON payments
             DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION charge();",
        r#"limits = { sql_time = "120s", lock_time = "120s" }
        [actions.pay]
        args.wallet = "int"
        facts.wallet.one = "SELECT balance FROM wallets WHERE id = ${args.wallet}"
        checks = [{ id = "FUNDS", require = "wallet.balance > 0" }]
        effects = [{ sql = "INSERT INTO payments VALUES (${args.wallet})" }]"#,
    );
    let host = Host::open(project.path("proviso.toml")).await.unwrap();
    let mut racers = tokio::task::JoinSet::new();
    for number in 0..200 {
        let (host, line) = (host.clone(), line("pay", json!({"wallet": number / 20})));
        racers.spawn(async move { host.apply(Request::default(), &line).await.unwrap() });
    }
    let runs = racers.join_all().await;
    let applied = runs.iter().filter(|run| run.proposals[0].outcome == Outcome::Applied);
    assert_eq!(applied.count(), 30);
    assert_eq!(project.rows("SELECT DISTINCT balance FROM wallets"), json!([[0]]));
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn many_facts_that_are_each_within_the_time_limit_are_stopped_together() {
    let project = project(
        "CREATE TABLE notes (n int);",
        r#"limits.sql_time = "1s"
        [actions.go]
        args.ids = { type = "list", of = "int", max = 100 }
        facts.naps = { each = "args.ids", one = "SELECT pg_sleep(0.5)::text AS slept WHERE ${item} >= 0" }
        effects = [{ sql = "INSERT INTO notes VALUES (1)" }]"#,
    );
    let proposal = project.propose("go", json!({"ids": Vec::from_iter(0..100)}));
    assert_eq!(proposal["outcome"], "rejected", "{proposal}");
    has(&proposal["reason"], "limits.sql_time");
    assert_eq!(project.rows("SELECT count(*) FROM notes"), json!([[0]]));
}
