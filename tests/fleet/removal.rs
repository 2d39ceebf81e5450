//! Erasing and pruning.

use std::process::Stdio;

use proviso::{Host, Request};
use serde_json::{Value, json};

use super::{asking, refund, shop, text};
use crate::support::node::until;
use crate::support::{Project, each, line};

const PERSON: &str = "forget-me@example.com";
const WORDS: &str = "Zebrafinch";

impl Project {
    fn own_tables(&self) -> Vec<String> {
        let names = match self.postgres {
            Some(_) => self.rows("SELECT tablename FROM pg_tables WHERE tablename LIKE 'proviso%'"),
            None => self.rows(
                "SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE 'proviso%'",
            ),
        };
        names.as_array().unwrap().iter().map(|row| text(&row[0]).to_owned()).collect()
    }

    /// Whether it is in an entry, in any of Proviso's tables, or anywhere in a SQLite file.
    fn has_trace_of(&self, words: &str) -> bool {
        let tables = self
            .own_tables()
            .into_iter()
            .map(|table| self.rows(&format!("SELECT * FROM {table}")).to_string());
        let files = ["test.db", "test.db-wal"]
            .map(|name| std::fs::read(self.path(name)).unwrap_or_default());
        let files = files.iter().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        tables
            .chain(files)
            .chain([self.ledger("SELECT * FROM entries").to_string()])
            .any(|all| all.contains(words))
    }

    fn own_rows(&self) -> Value {
        self.own_tables()
            .into_iter()
            .map(|table| {
                (table.clone(), self.rows(&format!("SELECT count(*) FROM {table}"))[0][0].take())
            })
            .collect()
    }
}

#[test]
fn after_erase_the_persons_text_is_nowhere_and_nothing_can_be_repeated() {
    let shop = shop();
    shop.edit(
        "proviso.toml",
        "hold_if",
        "confirm_if = '!grounded(args.order) && args.amount > 500'\nhold_if",
    );
    shop.append("[notify]\nurl = { env = 'UNSET' }\nsecret = { env = 'UNSET' }\nconsole = 'https://console.example'");
    shop.write("other.toml", shop.read("proviso.toml").replace("\"shop\"", "\"other\""));
    let (caller, key) = (format!("user={PERSON}"), format!("ticket-of-{PERSON}"));
    let propose = |action: &str, order, amount, times| {
        json!([
            "propose",
            action,
            json!({"order": order, "amount": amount, "memo": WORDS.repeat(times)}).to_string()
        ])
    };
    let steps = json!([
        propose("refund", 1, 100, 1),
        propose("refund", 2, 150, 900),
        propose(WORDS, 3, 1, 1)
    ])
    .to_string();
    let first = ["run", &steps, "--caller", &caller, "--key", &key, "--session", PERSON];
    let held = shop.json(&first)["proposals"][1].take();
    // A node keeps the file open, so its log is not simply deleted.
    let _node = shop.serve(&[]);
    shop.apply_with(
        &[&line("refund", json!({"order": 4, "amount": 1, "memo": WORDS}))],
        &["--caller", &caller, "-m", "other.toml"],
    );
    let kept = shop.refund("u2", 5, 10);
    let anchor = shop.json(&["verify"])["anchor"].take();

    let erase = |flags: &[&str]| {
        shop.json(&[&["erase", "--caller", &caller, "--by", "privacy"], flags].concat())
    };
    let partly = erase(&[]);
    assert_eq!(
        (&partly["agents"], &partly["left"][0]["reason"]),
        (&json!({"other": 1}), &json!("it has an open hold"))
    );
    shop.cli(&["approve", text(&held["id"]), "--by", "staff", "--note", WORDS]).exits(0);
    assert_eq!(erase(&["--dry-run"])["runs"], 1);
    assert!(shop.has_trace_of(PERSON) && shop.has_trace_of(WORDS));
    assert_eq!(erase(&[])["runs"], 1);
    assert!(!shop.has_trace_of(PERSON) && !shop.has_trace_of(WORDS));

    assert_eq!(shop.json(&["verify", "--anchor", text(&anchor)])["removed"], 2);
    assert_eq!(shop.operations(), ["privacy erase", "privacy erase"]);
    shop.cli(&["replay", text(&kept["id"])]).exits(0);
    shop.cli(&first).exits(2).says("its run has been removed");
    assert_eq!(shop.refund(PERSON, 1, 5)["outcome"], "duplicate");
    assert_eq!(shop.refund(PERSON, 9, 60)["stage"], "budget");

    let run = text(&kept["id"]).split('.').next().unwrap();
    shop.execute(&format!("DELETE FROM proviso_ledger WHERE run = '{run}'; DELETE FROM proviso_runs WHERE id = '{run}'"));
    shop.cli(&["verify"]).exits(1).says(run);
}

#[test]
fn prune_takes_only_this_agents_old_runs_and_no_share_that_counts() {
    let shop = shop();
    shop.write("other.toml", shop.read("proviso.toml").replace("\"shop\"", "\"other\""));
    shop.apply_with(&[&refund(9, 1)], &["-m", "other.toml"]);
    shop.apply(&[&refund(1, 100), &refund(2, 100)]);
    let (anchor, before) =
        (shop.json(&["verify"])["anchor"].take(), jiff::Timestamp::now().to_string());
    shop.refund("u1", 3, 90);
    for runs in [1, 0, 0] {
        assert_eq!(shop.json(&["prune", "--before", &before])["runs"], runs);
        assert_eq!(shop.json(&["verify", "--anchor", text(&anchor)])["removed"], 1);
    }
    assert_eq!(shop.refund("u1", 4, 20)["stage"], "budget");
    assert_eq!(
        shop.json(&["prune", "--before", &before, "--all-agents"])["agents"],
        json!({"other": 1})
    );
    shop.cli(&["prune", "--before", "soon"]).exits(2).says("an age such as 30d");
    shop.cli(&["erase", "--caller", "usr=u1"]).exits(0).says("no run matches");
    shop.cli(&["erase"]).exits(2).says("--caller");
    shop.cli(&["erase", "--run", "nothing"]).exits(2).says("there is no run");
}

#[test]
fn under_steady_load_the_tables_stop_growing() {
    let shop = shop();
    shop.edit("proviso.toml", "once_per = \"args.order\"", "");
    shop.edit("proviso.toml", "\"24h\"", "\"1ms\"");
    let (mut sizes, mut anchors) = (Vec::new(), Vec::new());
    for round in 0..7 {
        let before = jiff::Timestamp::now().to_string();
        (0..2).for_each(|user| drop(shop.refund(&format!("u{round}-{user}"), 1, 10)));
        anchors.push(shop.json(&["verify"])["anchor"].take());
        shop.json(&["prune", "--before", &before]);
        sizes.push(shop.own_rows());
    }
    assert_eq!(sizes[5], sizes[6]);
    for anchor in &anchors {
        let verified = shop.json(&["verify", "--anchor", text(anchor)]);
        assert!(
            verified["removed"].as_u64() >= Some(12)
                && verified["pruned_checkpoints"].as_u64() > Some(0),
            "{verified}"
        );
    }
    let [oldest, newest] =
        [0, 6].map(|round| ["verify", "--anchor", text(&anchors[round]), "--strict"]);
    assert_eq!(shop.json(&oldest[..3])["anchor_lapsed"], true);
    shop.cli(&oldest).exits(1).says("the anchor vouches for nothing");
    assert_eq!(shop.json(&newest).get("anchor_lapsed"), None);
    shop.execute("DELETE FROM proviso_checkpoints WHERE runs LIKE '{%'");
    shop.cli(&["verify"]).exits(1).says("it is missing");
}

#[test]
fn a_deletion_cannot_pass_for_a_prune() {
    let shop = shop();
    let [deleted, _] = [1, 2].map(|order| shop.refund("u1", order, 10));
    let (anchor, run) = (shop.json(&["verify"])["anchor"].take(), &text(&deleted["id"])[..23]);
    shop.execute(&format!(
        "DELETE FROM proviso_ledger WHERE run = '{run}'; DELETE FROM proviso_runs WHERE id = '{run}';
         DELETE FROM proviso_checkpoints WHERE number = 1; UPDATE proviso_checkpoints SET runs = '{{\"removed\":0}}'"
    ));
    shop.cli(&["verify", "--anchor", text(&anchor)]).exits(1).says("passed off as pruned");
    shop.execute("UPDATE proviso_runs SET checkpoint = NULL");
    shop.cli(&["verify", "--anchor", text(&anchor), "--strict"])
        .exits(1)
        .says("vouches for nothing");
}

#[test]
fn a_run_that_is_hidden_by_hand_is_found_and_no_prune_deletes_it() {
    let shop = shop();
    shop.refund("u1", 1, 10);
    shop.execute("UPDATE proviso_runs SET agent = ''");
    shop.json(&["prune", "--before", "90d"]);
    shop.cli(&["verify"]).exits(1).says("hidden from every list");
}

#[test]
fn a_share_outlasts_the_shorter_of_two_windows() {
    let shop = shop();
    shop.edit("proviso.toml", "max = 300", "max = 100, shared = true");
    let long = shop.read("proviso.toml");
    let short = long.replace("\"24h\"", "\"1ms\"");
    shop.write("other.toml", short.replace("\"shop\"", "\"other\""));
    shop.refund("u1", 1, 90);
    shop.apply_with(&[&refund(2, 1)], &["-m", "other.toml"]);
    (0..2).for_each(|_| drop(shop.json(&["prune", "--before", "2100-01-01", "--all-agents"])));
    assert_eq!(shop.refund("u1", 3, 90)["stage"], "budget");

    // The window is lengthened, and the budget has not been drawn on since.
    shop.write("proviso.toml", short);
    shop.refund("u2", 4, 90);
    shop.write("proviso.toml", long);
    shop.json(&["erase", "--caller", "user=u2"]);
    shop.json(&["prune", "--before", "90d"]);
    assert_eq!(shop.refund("u2", 5, 90)["stage"], "budget");
}

#[test]
fn serve_prunes_by_age() {
    let shop = shop();
    let (token, node) = (shop.token("app", "run"), shop.serve(&["--keep", "1s"]));
    let [paid, held] = [(1, 10), (2, 120)].map(|(order, amount)| {
        node.post(&token, "/v1/agents/shop/runs", asking("u1", order, amount)).ok()
    });
    let status = |run: &Value| {
        node.get(&token, &format!("/v1/agents/shop/runs/{}", text(&run["run"]))).status
    };
    until("the run is pruned", || (status(&paid) == 404).then_some(()));
    node.logs("pruned");
    assert_eq!(status(&held), 200);
    shop.cli(&["verify"]).exits(0);
}

#[tokio::test]
async fn a_kill_halfway_loses_nothing_else() {
    let shop = shop();
    let host = Host::open(shop.path("")).await.unwrap();
    let runs = (0..600).map(|number| {
        let (host, user) = (host.clone(), if number % 100 == 0 { "u2" } else { "u1" });
        async move {
            host.apply(Request::default().caller("user", user), &refund(number + 1, 0))
                .await
                .unwrap()
        }
    });
    tokio::task::JoinSet::from_iter(runs).join_all().await;
    host.close().await.unwrap();
    let (anchor, state) = (shop.json(&["verify"])["anchor"].take(), shop.state());
    let mut erasing =
        shop.command(&["erase", "--caller", "user=u1"]).stdout(Stdio::null()).spawn().unwrap();
    until("some have gone", || {
        (shop.rows("SELECT count(*) FROM proviso_runs WHERE agent = ''") != json!([[0]]))
            .then_some(())
    });
    erasing.kill().and_then(|()| erasing.wait()).unwrap();

    let gone = shop.json(&["verify", "--anchor", text(&anchor)])["removed"].as_u64().unwrap();
    assert_eq!(shop.json(&["erase", "--caller", "user=u1"])["runs"], 594 - gone);
    assert_eq!(
        each(&shop.json(&["log", "--caller", "user=u2"])["runs"], "outcomes"),
        json!(vec![json!({"applied": 1}); 6])
    );
    assert_eq!(shop.state(), state);
}
