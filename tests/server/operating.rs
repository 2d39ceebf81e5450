//! Load, failure, signals and what the operator can see.

use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{JoinHandle, spawn};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use serde_json::{Value, json};

use super::{Desk, at, proposing, script, text};
use crate::support::node::{Reply, until};
use crate::support::{Project, has};

impl Desk {
    /// A run that stays in hand until the service is opened.
    fn stuck_run(&self) -> JoinHandle<reqwest::Result<Reply>> {
        self.service.open(false);
        let steps = json!([["propose", "notify", "{}"], ["propose", "pay", r#"{"amount": 7}"#]]);
        let call = self.node.call("POST", &at("runs")).bearer(&self.runner).json(script(steps));
        let thread = spawn(|| call.try_send());
        self.service.wait_for_calls(1);
        thread
    }

    /// Proposes on a socket that the test can hold open or close.
    fn send_by_hand(&self, body: &str, length: usize) -> TcpStream {
        let mut client = TcpStream::connect(self.node.url.trim_start_matches("http://")).unwrap();
        let head =
            format!("host: x\r\nauthorization: Bearer {}\r\ncontent-length: {length}", self.runner);
        let rest = format!("{head}\r\ncontent-type: application/json\r\n\r\n{body}");
        client
            .write_all(format!("POST {} HTTP/1.1\r\n{rest}", at("proposals")).as_bytes())
            .unwrap();
        client
    }

    fn wait_for_metric(&self, line: &str) {
        until(line, || {
            self.node
                .get(&self.auditor, "/metrics")
                .is(200)
                .text
                .lines()
                .any(|found| found == line)
                .then_some(())
        });
    }
}

#[test]
fn a_full_agent_gives_429_and_a_client_that_hangs_up_frees_no_place() {
    let desk = Desk::with(&[], |project| {
        project.edit("proviso.toml", "concurrency = 8", "concurrency = 1")
    });
    desk.service.open(false);
    let body = proposing("notify", json!({})).to_string();
    let client = desk.send_by_hand(&body, body.len());
    desk.service.wait_for_calls(1);
    drop(client);

    desk.node.signal(Signal::HUP);
    desk.node.logs("reloaded");
    let refused = desk.apply("pay", json!({"amount": 1}));
    assert_eq!(refused.problem(429, "limits.concurrency")["kind"], "overloaded");
    assert_eq!(refused.headers["retry-after"], "1");

    desk.service.open(true);
    desk.wait_for_metric(r#"proviso_running{agent="desk"} 0"#);
    assert_eq!(desk.pay(2)["outcome"], "applied");
    assert_eq!(desk.payments(), json!([["2.00"]]));
}

#[test]
fn a_node_with_too_many_requests_gives_429_and_stays_healthy() {
    let files = getrlimit(Resource::Nofile);
    let current = files.current.map(|current| current.max(4096));
    setrlimit(Resource::Nofile, Rlimit { current, ..files }).unwrap();
    let desk = Desk::new();
    let ask = |status| {
        Some(desk.node.get(&desk.runner, "/v1/agents")).filter(|reply| reply.status == status)
    };
    let mut stalled = Vec::new();
    let shed = until("it sheds load", || {
        stalled.extend((0..50).map(|_| desk.send_by_hand("{", 2)));
        ask(429)
    });
    shed.problem(429, "too many requests");
    desk.node.call("GET", "/healthz").send().is(200);
    drop(stalled);
    until("it recovers", || ask(200));
}

#[test]
fn honest_runs_finish_while_guests_loop_on_every_thread() {
    let desk = Desk::with(&["proviso.toml", "other.toml"], |project| {
        let endless = "concurrency = 4\ntime = '10m'\nfuel = 9_000_000_000_000_000";
        project.edit("proviso.toml", "concurrency = 8", endless);
        project
            .write("other.toml", project.read("proviso.toml").replace(r#""desk""#, r#""other""#));
    });
    let token = desk.other_token("run");
    let spin =
        || desk.node.call("POST", &at("runs")).bearer(&desk.runner).json(script(json!([["spin"]])));
    let looping = [spin(), spin(), spin(), spin()].map(|call| spawn(|| call.try_send()));
    desk.wait_for_metric(r#"proviso_running{agent="desk"} 4"#);
    for _ in 0..5 {
        let honest = script(json!([["propose", "pay", r#"{"amount": 1}"#]]));
        let run = desk.node.post(&token, "/v1/agents/other/runs", honest).ok();
        assert_eq!(run["proposals"][0]["outcome"], "applied");
    }
    assert!(!looping.iter().any(JoinHandle::is_finished));
}

#[test]
fn a_bad_reload_keeps_the_old_policy_and_a_good_one_spares_runs_in_hand() {
    let desk = Desk::new();
    let policy = || desk.node.get(&desk.runner, "/v1/agents").ok()["items"][0]["policy"].take();
    let (old, good, wasm) = (
        policy(),
        desk.project.read("proviso.toml"),
        std::fs::read(desk.project.path("agent.wasm")).unwrap(),
    );
    for (failures, (manifest, component)) in (1..).zip([
        (good.replace("args.amount != 13", "args.amont != 7"), &wasm[..]),
        (good.replace("!= 13", "!= 7"), &wasm[..100]),
        (good.replace("!= 13", "!= 7").replace(r#""desk""#, r#""renamed""#), &wasm[..]),
    ]) {
        desk.project.write("proviso.toml", manifest);
        desk.project.write("agent.wasm", component);
        desk.node.signal(Signal::HUP);
        desk.wait_for_metric(&format!(
            r#"proviso_reloads_total{{agent="desk",result="failed"}} {failures}"#
        ));
        assert_eq!((policy(), desk.pay(7)["outcome"].take()), (old.clone(), json!("applied")));
    }
    has(&desk.node.logs("reload failed; the old policy stays")["error"], "amont");

    let in_hand = desk.stuck_run();
    desk.project.write("proviso.toml", good.replace("!= 13", "!= 7"));
    desk.node.signal(Signal::HUP);
    assert_eq!(desk.node.logs("reloaded")["policy"], policy());
    assert_eq!(desk.pay(7)["outcome"], "rejected");
    desk.service.open(true);
    assert_eq!(in_hand.join().unwrap().unwrap().ok()["proposals"][1]["outcome"], "applied");
}

#[test]
fn stopping_refuses_new_work_and_finishes_what_is_in_hand() {
    let mut desk = Desk::new();
    let in_hand = desk.stuck_run();
    desk.node.signal(Signal::TERM);
    until("it stops listening", || desk.node.call("GET", "/readyz").try_send().err());
    desk.service.open(true);
    assert_eq!(in_hand.join().unwrap().unwrap().ok()["status"], "ok");
    assert_eq!(desk.node.exit_code(), Some(0));
    assert_eq!(desk.payments(), json!([["7.00"]]));
    assert_eq!(desk.project.cli(&["verify", "--json"]).exits(0).json()["unanchored"], 0);
}

#[test]
fn stopping_gives_up_after_its_grace_or_a_second_signal() {
    for (grace, signals) in [("0", &[Signal::TERM][..]), ("9999", &[Signal::TERM, Signal::INT])] {
        let mut desk = Desk::with(&["--grace", grace], |_| {});
        let in_hand = desk.stuck_run();
        signals.iter().for_each(|signal| desk.node.signal(*signal));
        assert_eq!(desk.node.exit_code(), Some(1));
        assert!(in_hand.join().unwrap().is_err());
        desk.project.cli(&["verify"]).exits(0);
    }
}

#[test]
fn holds_expire_and_the_outbox_is_delivered_with_no_request() {
    let desk = Desk::with(&[], |project| project.edit("proviso.toml", r#""1h""#, r#""1s""#));
    desk.service.status.store(429, SeqCst);
    let pending = desk.apply("notify", json!({})).ok()["proposals"][0].take();
    desk.service.wait_for_calls(1);
    assert_eq!(pending["outcome"], "pending");
    let held = text(&desk.pay(60)["id"]);
    desk.service.status.store(200, SeqCst);

    let left = "SELECT id FROM proviso_holds UNION SELECT id FROM proviso_outbox";
    until("nothing waits", || (desk.project.rows(left) == json!([])).then_some(()));
    has(&desk.fetch(&held)["reason"], "expired");
    assert_eq!(desk.fetch(&text(&pending["id"]))["outcome"], "applied");
}

#[test]
fn a_failing_database_gives_503_and_then_recovery() {
    let desk = Desk::new();
    desk.project.execute("ALTER TABLE proviso_runs RENAME TO away");
    let problem = desk.apply("pay", json!({"amount": 1})).problem(503, "proviso_runs");
    assert_eq!(problem["run"]["proposals"][0]["outcome"], "failed");
    desk.project.execute("ALTER TABLE away RENAME TO proviso_runs");

    desk.project.execute("ALTER TABLE proviso_meta RENAME TO away");
    desk.node.call("GET", "/readyz").send().problem(503, "the server's log says why");
    desk.node.call("GET", "/healthz").send().is(200);
    desk.project.execute("ALTER TABLE away RENAME TO proviso_meta");
    desk.node.call("GET", "/readyz").send().is(200);
    assert_eq!(desk.pay(2)["outcome"], "applied");
    assert_eq!(desk.payments(), json!([["2.00"]]));
}

#[test]
fn metrics_and_logs_count_the_work_and_keep_its_text_out() {
    let desk = Desk::new();
    desk.apply("pay", json!({"amount": 60, "memo": "private"})).ok();
    desk.in_doubt();
    desk.node.get(&desk.auditor, &at("runs?q=private")).ok();
    for line in [
        r#"proviso_runs_total{agent="desk",status="ok"} 2"#,
        r#"proviso_proposals_total{agent="desk",outcome="held"} 1"#,
        r#"proviso_holds{agent="desk"} 1"#,
        r#"proviso_outbox{agent="desk",state="in-doubt"} 1"#,
        r#"proviso_http_requests_total{route="/v1/agents/{agent}/proposals",status="200"} 2"#,
        r#"proviso_http_request_seconds_count{route="/v1/agents/{agent}/proposals"} 2"#,
    ] {
        desk.wait_for_metric(line);
    }
    let line = desk.node.logs("request");
    assert_eq!(
        json!([line["token"], line["status"], line["path"]]),
        json!(["app", 200, at("proposals")])
    );
    let log = desk.node.log();
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
    assert!(!log.contains("private") && !log.contains("proviso_"), "{log}");
}

#[test]
fn it_does_not_start_with_a_mistake() {
    let shop = Project::shop();
    let serve =
        |args: &[&str]| shop.cli(&[&["serve", "--listen", "127.0.0.1:0"], args].concat()).exits(2);
    serve(&["proviso.toml", "full-refund.toml"]).says("give each its own `name`");
    serve(&["missing.toml"]).says("cannot read missing.toml");

    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    shop.cli(&["serve", "--listen", &taken.local_addr().unwrap().to_string()])
        .exits(2)
        .says("cannot listen on");
    shop.cli(&["serve", "--help"]).says("[default: 127.0.0.1:");
    shop.write("agent.wasm", "no component");
    serve(&[]).says("cannot use agent.wasm");
}
