//! Many proposals at once through one host, which may commit them together. Each gets the outcome
//! that it would have in some serial order, also beside others that go wrong.

use proviso::{Host, Request};
use serde_json::{Value, json};

use crate::support::{Project, line};

const SCHEMA: &str = "
    CREATE TABLE seats (number INTEGER);
    CREATE TABLE stock (count INTEGER);
    CREATE TABLE tills (id INTEGER PRIMARY KEY);
    CREATE TABLE steps (proposal TEXT);
    CREATE TABLE receipts (
        proposal TEXT,
        amount INTEGER CHECK (amount > 0),
        serial INTEGER UNIQUE ON CONFLICT ROLLBACK,
        till INTEGER REFERENCES tills DEFERRABLE INITIALLY DEFERRED
    );
    INSERT INTO stock VALUES (7);
    INSERT INTO tills VALUES (1);
    INSERT INTO receipts VALUES (NULL, 1, -1, 1);";

/// The first effect of each action succeeds. The args decide whether the fact and the last one do.
const MANIFEST: &str = r#"
    limits = { sql_time = "120s", lock_time = "120s" }
    types.flaws.fields = { amount = "int", serial = "int", till = "int", probe = "int" }
    facts.probe = { one = "SELECT abs(${args.of.probe}) AS size", types.size = "int" }
    effects.step.sql = "INSERT INTO steps VALUES (${proposal.id})"
    effects.receipt.sql = "INSERT INTO receipts VALUES (${proposal.id}, ${args.of.amount}, ${args.of.serial}, ${args.of.till})"

    [actions.free]
    args.of = "flaws"
    use = ["probe"]
    effects = [{ use = "step" }, { use = "receipt" }]

    [actions.seat]
    args.of = "flaws"
    use = ["probe"]
    facts.taken = { one = "SELECT count(*) AS count FROM seats", types.count = "int" }
    checks = [{ id = "ROOM", require = "taken.count < 5" }]
    effects = [{ sql = "INSERT INTO seats VALUES (${taken.count})" }, { use = "step" }, { use = "receipt" }]
    result = "taken.count"

    [actions.take]
    args.of = "flaws"
    use = ["probe"]
    facts.stock.one = "SELECT count FROM stock"
    checks = [{ id = "LEFT", require = "stock.count > 0" }]
    effects = [{ sql = "UPDATE stock SET count = ${stock.count - 1}" }, { use = "step" }, { use = "receipt" }]
    result = "stock.count"

    [actions.claim]
    args.of = "flaws"
    use = ["probe"]
    once_per = "'prize'"
    effects = [{ use = "step" }, { use = "receipt" }]
    result = "args.of.serial"

    [actions.spend]
    args.of = "flaws"
    use = ["probe"]
    budgets = [{ id = "NINE", max = 9, window = "24h" }]
    effects = [{ use = "step" }, { use = "receipt" }]"#;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    Check,
    /// On SQLite this ends the whole transaction.
    Unique,
    /// It shows only at the commit.
    ForeignKey,
    Fact,
}

const FLAWS: [Flaw; 7] =
    [Flaw::Check, Flaw::ForeignKey, Flaw::None, Flaw::Unique, Flaw::None, Flaw::Fact, Flaw::None];
const EACH: usize = 6 * FLAWS.len();

struct Raced {
    project: Project,
    proposals: Vec<(Flaw, Value)>,
}

async fn race(actions: &[&str]) -> Raced {
    let project = Project::new(SCHEMA, MANIFEST);
    let host = Host::open(project.path("proviso.toml")).await.unwrap();
    let mut racers = tokio::task::JoinSet::new();
    for serial in 0..EACH * actions.len() {
        let flaw = FLAWS[serial / actions.len() % FLAWS.len()];
        let mut args = json!({"amount": 1, "serial": serial, "till": 1, "probe": 0});
        match flaw {
            Flaw::None => {}
            Flaw::Check => args["amount"] = json!(0),
            Flaw::Unique => args["serial"] = json!(-1),
            Flaw::ForeignKey => args["till"] = json!(2),
            Flaw::Fact => args["probe"] = json!(i64::MIN),
        }
        let (host, line) =
            (host.clone(), line(actions[serial % actions.len()], json!({"of": args})));
        racers.spawn(async move {
            (flaw, json!(host.apply(Request::default(), &line).await.unwrap().proposals[0]))
        });
    }
    let proposals = racers.join_all().await;
    host.close().await.unwrap();

    let applied = proposals.iter().filter(|(_, proposal)| proposal["outcome"] == "applied");
    let applied = sorted(applied.map(|(_, proposal)| json!([proposal["id"]])));
    for table in ["steps", "receipts"] {
        let rows =
            project.rows(&format!("SELECT proposal FROM {table} WHERE proposal IS NOT NULL"));
        assert_eq!(sorted(rows.as_array().unwrap().iter().cloned()), applied, "{table}");
    }
    project.cli(&["verify"]).exits(0).says(&format!("{} runs", proposals.len()));
    let logged = project.cli(&["log", "-n", "1000", "--json"]).exits(0).json()["runs"].take();
    for (_, proposal) in &proposals {
        let id = proposal["id"].as_str().unwrap().strip_suffix(".1").unwrap();
        let run = logged.as_array().unwrap().iter().find(|run| run["run"] == id).unwrap();
        assert_eq!(run["outcomes"], json!({proposal["outcome"].as_str().unwrap(): 1}));
    }
    Raced { project, proposals }
}

fn sorted(values: impl Iterator<Item = Value>) -> Value {
    let mut values = Vec::from_iter(values);
    values.sort_by_key(Value::to_string);
    values.into()
}

impl Raced {
    /// Those that were applied. `too_late` tells a proposal that came after the last of those.
    #[track_caller]
    fn applied(&self, action: &str, too_late: impl Fn(&Value) -> bool) -> Vec<&Value> {
        let of_action = || self.proposals.iter().filter(|(_, one)| one["action"] == action);
        for (flaw, one) in of_action() {
            let is_possible = match flaw {
                Flaw::None => one["outcome"] == "applied" || too_late(one),
                Flaw::Fact => one["outcome"] == "rejected" && one["stage"] == "check",
                _ => one["outcome"] == "failed" || too_late(one),
            };
            assert!(is_possible, "{flaw:?}: {one}");
        }
        of_action().map(|(_, one)| one).filter(|one| one["outcome"] == "applied").collect()
    }

    fn each_free_one_is_decided_alone(&self) {
        assert_eq!(self.applied("free", |_| false).len(), 18);
    }

    fn five_seats_are_taken_in_turn(&self) {
        let applied = self.applied("seat", |one| one["reason"] == "ROOM failed");
        assert_eq!(sorted(applied.iter().map(|one| one["result"].clone())), json!([0, 1, 2, 3, 4]));
        let seats = self.project.rows("SELECT number FROM seats ORDER BY number");
        assert_eq!(seats, json!([[0], [1], [2], [3], [4]]));
    }

    fn the_stock_is_counted_down(&self) {
        let applied = self.applied("take", |one| one["reason"] == "LEFT failed");
        assert_eq!(
            sorted(applied.iter().map(|one| one["result"].clone())),
            Value::from_iter(1..=7)
        );
        assert_eq!(self.project.rows("SELECT count FROM stock"), json!([[0]]));
    }

    fn one_claim_wins(&self) {
        let is_duplicate = |one: &Value| one["outcome"] == "duplicate";
        let applied = self.applied("claim", is_duplicate);
        assert_eq!(applied.len(), 1, "{applied:#?}");
        for (_, duplicate) in self.proposals.iter().filter(|(_, one)| is_duplicate(one)) {
            assert_eq!(duplicate["first"], json!({"id": applied[0]["id"], "outcome": "applied"}));
            assert_eq!(duplicate["result"], applied[0]["result"]);
        }
    }

    fn the_budget_is_spent_exactly(&self) {
        let used = |one: &Value| one["checks"][0]["figures"]["used"].clone();
        let applied = self.applied("spend", |one| one["stage"] == "budget" && used(one) == "9");
        let expected = Value::from_iter((0..9).map(|used| used.to_string()));
        assert_eq!(sorted(applied.into_iter().map(used)), expected);
        let args = json!({"of": {"amount": 1, "serial": -2, "till": 1, "probe": 0}});
        assert_eq!(used(&self.project.propose("spend", args)), "9");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_that_goes_wrong_takes_no_other_with_it() {
    race(&["free"]).await.each_free_one_is_decided_alone();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_count_sees_the_rows_of_those_before_it() {
    race(&["seat"]).await.five_seats_are_taken_in_turn();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_is_read_as_those_before_left_it() {
    race(&["take"]).await.the_stock_is_counted_down();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_once_key_goes_to_one_that_succeeds() {
    race(&["claim"]).await.one_claim_wins();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_budget_counts_only_those_that_succeed() {
    race(&["spend"]).await.the_budget_is_spent_exactly();
}

#[tokio::test(flavor = "multi_thread")]
async fn all_of_that_holds_when_the_actions_are_mixed() {
    let raced = race(&["free", "seat", "take", "claim", "spend"]).await;
    raced.each_free_one_is_decided_alone();
    raced.five_seats_are_taken_in_turn();
    raced.the_stock_is_counted_down();
    raced.one_claim_wins();
    raced.the_budget_is_spent_exactly();
}
