//! What the routes do.

use serde_json::{Value, json};

use super::{Desk, at, proposing, run_of, script, text};
use crate::support::{each, has};

#[test]
fn a_run_is_started_and_fetched_and_only_an_auditor_sees_its_figures() {
    let desk = Desk::new();
    let steps =
        json!([["propose", "pay", r#"{"amount": 5}"#], ["propose", "pay", r#"{"amount": 13}"#]]);
    let run = desk.node.post(&desk.runner, &at("runs"), script(steps)).ok();
    assert_eq!(each(&run["proposals"], "outcome"), json!(["applied", "rejected"]));
    assert_eq!(run["proposals"][1]["checks"][0]["figures"], json!({}));
    assert_eq!(desk.payments(), json!([["5.00"]]));

    let path = at(&format!("runs/{}", text(&run["run"])));
    assert_eq!(desk.node.get(&desk.runner, &path).ok(), run);
    let audited = desk.node.get(&desk.auditor, &path).ok();
    assert_eq!(audited["proposals"][1]["checks"][0]["figures"], json!({"args.amount": "13.00"}));

    let trapped = desk.node.post(&desk.runner, &at("runs"), script(json!([["panic", "no"]]))).ok();
    assert_eq!(trapped["status"], "trap");
    let reach = desk.node.get(&desk.auditor, &at("reach")).ok();
    assert_eq!(reach["actions"], desk.project.cli(&["inspect", "--json"]).json()["actions"]);
}

#[test]
fn proposals_keep_every_digit_and_are_decided_one_by_one() {
    let desk = Desk::new();
    let body = r#"{"caller": {"customer": "C-1"}, "proposals": [
        {"action": "pay",
         "args": {"amount": 12345678901234567.89}},
        {"action": "pay", "args": {"amount": 1.0000000000000000001}},
        {"action": "pay", "args": {"amount": 1, "amount": 2}},
        7]}"#;
    let run = desk.node.post(&desk.runner, &at("proposals"), body).ok();
    assert_eq!(each(&run["proposals"], "stage"), json!([null, "schema", "schema", "schema"]));

    let mut dry = proposing("pay", json!({"amount": 2}));
    dry["dry_run"] = true.into();
    assert_eq!(
        desk.node.post(&desk.runner, &at("proposals"), dry).ok()["proposals"][0]["outcome"],
        "staged"
    );
    assert_eq!(desk.payments(), json!([["12345678901234567.89"]]));
}

#[test]
fn a_key_acts_once_across_nodes() {
    let desk = Desk::new();
    let second = desk.project.serve(&[]);
    let paying =
        |amount: u32| script(json!([["propose", "pay", json!({"amount": amount}).to_string()]]));
    let call = |node: &crate::support::node::Node, key, amount| {
        node.call("POST", &at("runs"))
            .bearer(&desk.runner)
            .header("idempotency-key", key)
            .json(paying(amount))
    };
    let calls = [(&desk.node, "k"), (&second, "k"), (&desk.node, "\"k\""), (&second, "k")];
    let racing = calls
        .map(|(node, key)| call(node, key, 5))
        .map(|call| std::thread::spawn(|| call.send().ok()));
    let runs = racing.map(|thread| thread.join().unwrap());
    assert!(runs.iter().all(|run| run["run"] == runs[0]["run"]));
    assert_eq!(runs.iter().filter(|run| run["repeated"] == true).count(), 3);
    call(&second, "k", 6).send().problem(409, "another caller or input");
    assert_eq!(desk.payments(), json!([["5.00"]]));
}

#[test]
fn a_hold_is_decided_once_in_the_tokens_name() {
    let desk = Desk::new();
    let [yes, no] = [60, 70].map(|amount| text(&desk.pay(amount)["id"]));
    let holds = desk.node.get(&desk.approver, &at("holds")).ok();
    assert_eq!(each(&holds["items"], "id"), json!([yes, no]));
    assert_eq!(holds["items"][0]["started_by"], "app");
    assert_eq!(holds["items"][0]["checks"][0]["figures"]["args.amount"], "60.00");

    let approve = at(&format!("holds/{yes}/approve"));
    desk.node
        .post(&desk.approver, &approve, json!({"note": "x".repeat(5000)}))
        .problem(422, "a note may be");
    assert_eq!(
        desk.node.post(&desk.approver, &approve, json!({"note": "fine"})).ok()["outcome"],
        "applied"
    );
    desk.node.post(&desk.approver, &approve, "{}").problem(409, "it is applied");
    let denied =
        desk.node.call("POST", &at(&format!("holds/{no}/deny"))).bearer(&desk.approver).send();
    assert_eq!(denied.ok()["outcome"], "rejected");
    assert_eq!(
        (desk.fetch(&yes)["outcome"].take(), desk.payments()),
        (json!("applied"), json!([["60.00"]]))
    );

    let entries = desk.node.get(&desk.auditor, &at(&format!("runs/{}/entries", run_of(&yes)))).ok();
    let decision =
        entries["items"].as_array().unwrap().iter().find(|entry| entry["kind"] == "decision");
    let decision = &decision.unwrap()["body"];
    assert_eq!((&decision["by"], &decision["note"]), (&json!("approver"), &json!("fine")));
}

#[test]
fn a_request_in_doubt_is_resolved_either_way() {
    let desk = Desk::new();
    for outcome in ["applied", "failed"] {
        let id = desk.in_doubt();
        let resolve = || {
            desk.node.post(
                &desk.approver,
                &at(&format!("outbox/{id}/resolve")),
                json!({"outcome": outcome}),
            )
        };
        assert_eq!(resolve().ok()["outcome"], outcome);
        resolve().problem(404, "not in this agent's outbox");
    }
    assert_eq!(
        desk.node.get(&desk.approver, &at("outbox")).ok(),
        json!({"items": [], "next": null})
    );
}

/// Every item of a list, two to a page.
fn all(desk: &Desk, token: &str, path: &str, field: &str) -> Vec<Value> {
    let (mut items, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = desk.node.get(token, &at(&format!("{path}limit=2{cursor}"))).ok();
        assert!(page["items"].as_array().unwrap().len() <= 2);
        items.extend(page["items"].as_array().unwrap().iter().map(|item| item[field].clone()));
        match page["next"].as_str() {
            Some(next) => cursor = format!("&cursor={next}"),
            None => return items,
        }
    }
}

#[test]
fn lists_come_in_pages_and_the_ledger_can_be_searched() {
    let desk = Desk::new();
    let memos = ["100% \"Wool\"", "100 x", "a_b", "axb", "é"];
    let runs =
        memos.map(|memo| desk.apply("pay", json!({"amount": 60, "memo": memo})).ok()["run"].take());
    let ids = runs.each_ref().map(|run| format!("{}.1", text(run)));
    assert_eq!(all(&desk, &desk.approver, "holds?", "id"), ids);
    assert!(all(&desk, &desk.auditor, "runs?", "run").iter().rev().eq(&runs));
    assert_eq!(
        all(&desk, &desk.auditor, &format!("runs/{}/entries?", text(&runs[0])), "kind"),
        ["start", "proposal", "end"]
    );

    desk.node.post(&desk.approver, &at(&format!("holds/{}/deny", ids[1])), "{}").ok();
    let by_id = format!("q={}", text(&runs[3]));
    for (query, found) in [
        ("q=100%25", &[0][..]),
        ("q=%22wool%22", &[0]),
        ("q=a_b", &[2]),
        ("q=%C3%A9", &[4]),
        ("q=%27%20OR%201=1", &[]),
        (&by_id, &[3]),
        ("outcome=rejected", &[1]),
        ("outcome=held", &[4, 3, 2, 0]),
    ] {
        let expected: Vec<_> = found.iter().map(|at| runs[*at].clone()).collect();
        assert_eq!(
            all(&desk, &desk.auditor, &format!("runs?{query}&"), "run"),
            expected,
            "{query}"
        );
    }
}

#[test]
fn bad_requests_are_problems_that_name_their_cause() {
    let desk = Desk::with(&["--max-body", "4096"], |_| {});
    let post = |path, body: &str| desk.node.post(&desk.runner, &at(path), body);
    post("runs", "{").problem(400, "EOF");
    post("runs", r#"{"now": "2020-01-01T00:00:00Z"}"#).problem(422, "unknown field `now`");
    post("proposals", r#"{"proposals": [], "now": "2020-01-01"}"#)
        .problem(422, "unknown field `now`");
    post("runs", "{}").problem(422, "customer");
    post("runs", &json!({"input": "x".repeat(5000)}).to_string()).problem(413, "4096 bytes");
    post("proposals", &json!({"proposals": vec![0; 1001]}).to_string())
        .problem(422, "limits.proposals");

    let call = |method| desk.node.call(method, &at("runs")).bearer(&desk.runner);
    call("POST").body("text/plain", "{}").send().problem(415, "application/json");
    call("POST").header("idempotency-key", "").json("{}").send().problem(422, "1 to 255 bytes");
    let wrong_method = call("DELETE").send();
    wrong_method.problem(405, "method");
    has(&wrong_method.headers["allow"].to_str().unwrap().into(), "POST");

    for (path, status, detail) in [
        ("runs?limit=0", 422, "from 1 to 200"),
        ("runs?limit=many", 400, "limit"),
        ("runs?outcome=won", 400, "unknown variant"),
        ("runs?q=%00", 400, "NUL"),
        ("runs/x/entries?cursor=x", 422, "cursor"),
        ("runs/%ff", 404, "UTF-8"),
        ("nothing", 404, "no such route"),
    ] {
        desk.node.get(&desk.auditor, &at(path)).problem(status, detail);
    }
    assert_eq!(desk.project.rows("SELECT count(*) FROM proviso_runs"), json!([[0]]));
}

fn events(stream: &str) -> Vec<(&str, Value)> {
    let events = stream
        .split_terminator("\n\n")
        .filter_map(|event| event.strip_prefix("event: ")?.split_once("\ndata: "));
    events.map(|(name, data)| (name, serde_json::from_str(data).unwrap())).collect()
}

#[test]
fn a_run_is_streamed_as_it_happens_and_without_figures() {
    let desk = Desk::with(&[], |project| {
        project.append("[model]\nscript = 'replies.jsonl'\n[queries.secret]\none = \"SELECT 'hidden' AS word\"\ntypes.word = 'string'");
        project.write("replies.jsonl", r#"{"content": "One\n\nevent: run"}"#);
    });
    let chat = json!({"messages": [{"role": "user", "content": "Hi"}]}).to_string();
    let steps = json!([
        ["query", "secret", "{}"],
        ["chat", chat],
        ["propose", "pay", r#"{"amount": 13}"#],
        ["propose", "notify", "{}"]
    ]);
    let post = |body: Value| {
        desk.node
            .call("POST", &at("runs"))
            .bearer(&desk.runner)
            .header("accept", "text/event-stream")
            .json(body)
    };

    // The service keeps the run waiting, so all that arrives before it is opened came early.
    desk.service.open(false);
    let mut stream = post(script(steps)).stream();
    let early = stream.until(r#""outcome":"pending""#);
    assert!(!early.contains("hidden") && !early.contains("13.00\"}}"), "{early}");
    let early = events(&early);
    assert_eq!(
        Vec::from_iter(early.iter().map(|event| event.0))[..4],
        ["start", "read", "model", "outcome"]
    );
    assert_eq!(
        (&early[1].1["name"], &early[2].1["content"]),
        (&json!("secret"), &json!("One\n\nevent: run"))
    );
    assert_eq!(
        (&early[3].1["reason"], &early[3].1["checks"][0]["figures"]),
        (&json!("unlucky"), &json!({}))
    );

    desk.service.open(true);
    let whole = stream.until("never");
    let (name, run) = events(&whole).pop().unwrap();
    assert_eq!((name, each(&run["proposals"], "outcome")), ("run", json!(["rejected", "applied"])));
    assert!(
        run["usage"]["fuel"].as_u64() > Some(1_000)
            && run["usage"]["memory"].as_u64() >= Some(65_536)
    );
    assert_eq!(desk.node.get(&desk.runner, &at(&format!("runs/{}", text(&run["run"])))).ok(), run);
    post(json!({"caller": {"stranger": 1}})).send().problem(422, "stranger");
}
