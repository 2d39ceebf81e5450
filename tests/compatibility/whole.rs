//! All that a format-1 database holds, before it is migrated and after. The README of
//! tests/fixtures/format-1-postgres says what is in these.

use rigs::fake_model::{FakeModel, says};
use serde_json::{Value, json};

use super::{NOW, apart_from_migration, format, migrate, without_new_fields};
use crate::support::service::{Answer, Service};
use crate::support::{Project, each, postgres, root};

struct Old {
    project: Project,
    recorded: Value,
    post: Service,
    model: FakeModel,
}

impl Old {
    fn new() -> Self {
        Self::in_place_of(Project::new("", ""))
    }

    fn in_place_of(empty: Project) -> Self {
        let project = empty.caller("customer_id=C-1");
        let path = |name: &str| root().join("tests/fixtures").join(name);
        let read = |name: &str| std::fs::read_to_string(path(name)).unwrap();
        let copy = |from: &str, to: &str| project.write(to, std::fs::read(path(from)).unwrap());
        let (url, recorded) = match &project.postgres {
            Some(database) => {
                database.execute(&read("format-1-postgres/shop.sql"));
                (&*database.url, read("format-1-postgres/recorded.json"))
            }
            None => {
                copy("format-1-sqlite/shop.sqlite", "shop.db");
                ("sqlite:shop.db", read("format-1-sqlite/recorded.json"))
            }
        };
        copy("format-1/agent.wasm", "agent.wasm");
        copy("format-1-postgres/chat.wasm", "chat.wasm");
        let post = Service::start(|_| Some(Answer::new(200, json!({}))));
        let model = FakeModel::new(|_, _| says("Goodbye."));
        for manifest in ["proviso.toml", "chat.toml"] {
            let text = read(&format!("format-1-postgres/{manifest}"))
                .replace(r#"{ env = "DATABASE_URL" }"#, &format!("'{url}'"))
                .replace(r#"{ env = "POST_URL" }"#, &format!("'{}'", post.url()))
                .replace(r#"{ env = "MODEL_URL" }"#, &format!("'{}'", model.url));
            project.write(manifest, text);
        }
        Self { project, recorded: serde_json::from_str(&recorded).unwrap(), post, model }
    }

    #[track_caller]
    fn json(&self, args: &[&str]) -> Value {
        self.project.cli(&[args, &["--json"]].concat()).exits(0).json()
    }

    #[track_caller]
    fn json_now(&self, args: &[&str]) -> Value {
        self.json(&[args, &NOW].concat())
    }

    #[track_caller]
    fn notify(&self, order: &str, flags: &[&str]) -> Value {
        // A run key is bound to these very bytes.
        let line = format!(r#"{{"action": "notify", "args": {{"order_id": "{order}"}}}}"#);
        self.project.write("notice.jsonl", line);
        self.json_now(&[&["apply", "notice.jsonl"], flags].concat())
    }

    #[track_caller]
    fn text(&self, pointer: &str) -> &str {
        self.recorded.pointer(pointer).and_then(Value::as_str).unwrap()
    }

    fn run(&self, name: &str) -> &str {
        self.text(&format!("/runs/{name}"))
    }

    #[track_caller]
    fn answers_as_it_did(&self, commands: &str) {
        for (command, answer) in self.recorded[commands].as_object().unwrap() {
            let found = self.json(&Vec::from_iter(command.split(' ')));
            let answer = apart_from_migration(answer.clone());
            assert_eq!(
                without_new_fields(apart_from_migration(found), &answer),
                answer,
                "{command}"
            );
        }
    }

    #[track_caller]
    fn anchors_verify(&self) {
        for anchor in self.recorded["anchors"].as_array().unwrap() {
            self.project.cli(&["verify", "--anchor", anchor.as_str().unwrap()]).exits(0);
        }
    }

    #[track_caller]
    fn replays(&self, proposal_or_run: &str) {
        let run = proposal_or_run.split('.').next().unwrap();
        self.project.cli(&["replay", run]).exits(0).says("identical");
    }

    /// Those that the fixture does not have.
    fn new_events(&self) -> Value {
        self.project.rows("SELECT * FROM events WHERE order_id NOT IN ('A-1', 'A-4') ORDER BY 2")
    }

    /// A-1 is paid and A-2 is held. Of 400.00, 140.00 is spent and 180.00 is reserved.
    #[track_caller]
    fn stops_repeats(&self, flags: &[&str], passed: &str) {
        let run = self.json_now(&[&["run", "A-1\nA-2\nA-5\nA-6"], flags].concat());
        let proposals = &run["proposals"];
        assert_eq!(
            each(proposals, "outcome"),
            json!(["duplicate", "duplicate", passed, "rejected"])
        );
        let first = json!({"id": format!("{}.1", self.run("first")), "outcome": "applied"});
        assert_eq!((&proposals[0]["first"], &proposals[0]["result"]), (&first, &json!("A-1")));
        assert_eq!(proposals[1]["first"]["outcome"], "held");
        assert_eq!(proposals[3]["checks"][1]["figures"]["used"], "380.00");
    }
}

#[test]
fn reading_changes_nothing_and_gives_what_it_gave_as_it_does_after_migration() {
    let old = Old::new();
    let ledger = || old.project.rows("SELECT * FROM proviso_ledger ORDER BY run, seq");
    let before = ledger();
    old.answers_as_it_did("reads");
    old.anchors_verify();
    old.stops_repeats(&["--dry-run"], "staged");
    assert_eq!((format(&old.project), ledger()), (1, before));

    migrate(&old.project);
    old.answers_as_it_did("reads");
    old.answers_as_it_did("lists");
    old.anchors_verify();
    old.stops_repeats(&["--dry-run"], "staged");
}

#[test]
#[cfg(all(feature = "server", unix))]
fn tokens_work_and_the_entries_have_their_hashes() {
    let old = Old::new();
    let node = old.project.serve(&["proviso.toml", "chat.toml"]);
    let [auditor, manager, revoked] =
        ["auditor", "manager", "revoked"].map(|name| old.text(&format!("/tokens/{name}")));
    for (route, answer) in old.recorded["routes"].as_object().unwrap() {
        assert_eq!(&apart_from_migration(node.get(auditor, route).ok()), answer, "{route}");
    }
    let listed = |route: &str| each(&node.get(auditor, route).ok()["items"], "run");
    assert_eq!(listed("/v1/agents/chat/runs")[1], old.run("chat"));
    assert_eq!(listed("/v1/agents/default/runs?q=a-4"), json!([old.run("grown")]));
    let hold = old.text("/lists/holds/holds/0/id");
    assert_eq!(listed("/v1/agents/default/runs?outcome=held"), json!([hold.split('.').next()]));

    node.get(revoked, "/v1/agents/default/runs").is(401);
    node.get(manager, "/v1/agents/default/runs").is(403);
    let holds = node.get(manager, "/v1/agents/default/holds").ok();
    let recorded = &old.recorded["lists"]["holds"]["holds"];
    assert_eq!(&without_new_fields(holds["items"].clone(), recorded), recorded);
    let denied = node.post(manager, &format!("/v1/agents/default/holds/{hold}/deny"), "{}").ok();
    assert_eq!(denied["outcome"], "rejected");
    crate::support::service::wait_until("the notice is sent", || !old.post.seen().is_empty());
}

#[test]
fn holds_are_approved_and_denied() {
    let old = Old::new();
    let [first, second] = [0, 1].map(|at| old.text(&format!("/lists/holds/holds/{at}/id")));
    assert_eq!(old.json_now(&["approve", first, "--by", "manager"])["outcome"], "applied");
    assert_eq!(old.json_now(&["deny", second, "--by", "manager"])["outcome"], "rejected");
    assert_eq!(old.new_events(), json!([["refund", "A-2", 100]]));
    assert_eq!(old.json_now(&["holds"])["holds"], json!([]));

    // The denial gave back its key and its share, and the approval kept both.
    let again = old.json_now(&["run", "A-2\nA-3"])["proposals"].take();
    assert_eq!(each(&again, "outcome"), json!(["duplicate", "held"]));
    assert_eq!(again[0]["first"]["outcome"], "applied");
    assert_eq!(again[1]["checks"][1]["figures"]["used"], "240.00");
    old.replays(first);
    old.anchors_verify();
}

#[test]
fn spending_leaves_its_window_and_holds_expire() {
    let old = Old::new();
    let used = |order: &str, now: &str| {
        old.json(&["run", order, "--now", now])["proposals"][0]["checks"][1]["figures"]["used"]
            .take()
    };
    assert_eq!(used("A-5", "2100-01-02T01:00:00Z"), "180.00");
    let later = "2100-01-05T00:00:00Z";
    assert_eq!(used("A-2", later).as_str().unwrap().parse(), Ok(0.0));
    old.anchors_verify();
}

#[test]
fn the_outbox_is_delivered_and_resolved() {
    let old = Old::new();
    let delivered = old.json(&["outbox", "deliver"]);
    assert_eq!(each(&delivered["proposals"], "outcome"), json!(["applied"]));
    assert_eq!(each(&delivered["outbox"], "state"), json!(["in-doubt"]));
    assert_eq!(old.notify("A-2", &[])["proposals"][0]["first"]["outcome"], "pending");
    assert_eq!(old.notify("A-5", &[])["proposals"][0]["stage"], "budget");

    let doubted = old.text("/lists/outbox/outbox/0/id");
    assert_eq!(old.json(&["outbox", "resolve", doubted, "--failed"])["outcome"], "failed");
    assert_eq!(old.notify("A-2", &[])["proposals"][0]["outcome"], "applied");
    let sent = Vec::from_iter(old.post.seen().into_iter().map(|request| request.body));
    assert_eq!(sent, [r#"{"order":"A-3"}"#, r#"{"order":"A-2"}"#]);
    assert_eq!(old.new_events(), json!([["notice", "A-2", null], ["notice", "A-3", null]]));
    old.replays(doubted);
    old.replays(old.run("queued"));
    old.anchors_verify();
}

#[test]
fn a_request_in_doubt_is_resolved_as_applied() {
    let old = Old::new();
    let doubted = old.text("/lists/outbox/outbox/0/id");
    assert_eq!(old.json(&["outbox", "resolve", doubted, "--applied"])["outcome"], "applied");
    assert_eq!(old.new_events(), json!([["notice", "A-2", null]]));
    assert_eq!(old.post.lines(), [""; 0]);
    old.anchors_verify();
}

#[test]
fn budgets_once_keys_and_run_keys_stop_repeats() {
    let old = Old::new();
    let repeats = [
        ("first", old.json_now(&["run", "A-1", "--key", "first", "--session", "talk"])),
        ("sent", old.notify("A-1", &["--key", "notice"])),
    ];
    for (name, repeat) in repeats {
        assert_eq!((&repeat["run"], &repeat["repeated"]), (&json!(old.run(name)), &json!(true)));
        assert_eq!(each(&repeat["proposals"], "outcome"), json!(["applied"]));
    }
    let other = old.project.cli(&["run", "A-5", "--key", "first", "--json"]).exits(2).json();
    assert_eq!(other["error"]["kind"], "conflict");
    old.stops_repeats(&[], "applied");
    assert_eq!(old.new_events(), json!([["refund", "A-5", 60]]));
    assert_eq!(old.post.lines(), [""; 0]);
    old.anchors_verify();
}

#[test]
fn sessions_go_on_with_their_history() {
    let old = Old::new();
    let chat = |input: &str| {
        let run = old.json_now(&["run", input, "-m", "chat.toml", "--session", "talk"]);
        old.project.cli(&["replay", run["run"].as_str().unwrap(), "-m", "chat.toml"]).exits(0);
        let told = each(&old.model.asked().pop().unwrap().body["messages"], "content");
        told.as_array().unwrap()[1..].to_vec()
    };
    let earlier = ["What did A-1 cost?", "It came to 50.00.", "Thanks.", "You are welcome."];
    assert_eq!(chat("Bye."), [&earlier[..], &["Bye."]].concat());
    assert_eq!(chat("Wait."), [&earlier[..], &["Bye.", "Goodbye.", "Wait."]].concat());
    old.anchors_verify();
}

#[test]
fn migration_does_not_mend_a_ledger_that_was_tampered_with() {
    for tampering in [
        "UPDATE proviso_ledger SET body = replace(body, '50.00', '5.00') WHERE run = 'RUN' AND seq = 3",
        "UPDATE proviso_ledger SET body = 'no JSON' WHERE run = 'RUN' AND seq = 1",
        "UPDATE proviso_ledger SET at = '2020' WHERE run = 'RUN' AND seq = 2",
        "DELETE FROM proviso_ledger WHERE run = 'RUN' AND seq = 2",
        "DELETE FROM proviso_ledger WHERE run = 'RUN' AND seq = 4",
        "DELETE FROM proviso_ledger WHERE run = 'RUN'",
        "DELETE FROM proviso_runs WHERE id = 'RUN'",
        "DELETE FROM proviso_ledger WHERE run = 'RUN'; DELETE FROM proviso_runs WHERE id = 'RUN'",
        "UPDATE proviso_blobs SET body = replace(body, 'fragile', 'sturdy')",
        "DELETE FROM proviso_blobs WHERE body LIKE '%fragile%'",
        "DELETE FROM proviso_checkpoints WHERE number = 2",
    ] {
        let old = Old::new();
        old.project.execute(&tampering.replace("RUN", old.run("first")));
        migrate(&old.project);
        let verified = old.project.cli(&["verify"]);
        assert_eq!(verified.code, 1, "{tampering}\n{verified:#?}");
        if tampering.contains("RUN") {
            verified.says(old.run("first"));
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn roles_keep_their_access_after_migration() {
    let old = Old::in_place_of(Project::on_postgres(&postgres::server(), "", ""));
    let [reader, gate] =
        ["reader", "gate"].map(|role| format!("old_{role}_{}", std::process::id()));
    old.project.execute(&format!(
        "CREATE ROLE {reader} LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {reader};
         CREATE ROLE {gate} LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO {gate}"
    ));
    let owner = format!("url = '{}'", old.project.postgres.as_ref().unwrap().url);
    let as_role = |role: &str| owner.replace("postgres@", &format!("{role}@"));
    for manifest in ["proviso.toml", "chat.toml"] {
        old.project.edit(manifest, &owner, &format!("{owner}\nread_{}", as_role(&reader)));
    }
    migrate(&old.project);
    old.answers_as_it_did("reads");
    old.stops_repeats(&["--dry-run"], "staged");

    old.project.edit("proviso.toml", &owner, &as_role(&gate));
    old.stops_repeats(&[], "applied");
    old.anchors_verify();
}
