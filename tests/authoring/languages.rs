//! The guide in each language. An interpreter is slow to compile, so each language has one test and
//! one component, with a probe put in front of the refund agent.

use serde_json::{Value, json};

use super::desk::{Desk, guide};
use crate::support::{has, program, root, target};

const CALLER: &str = "--caller customer_id=C-1";

/// Follows a section of the guide. `install` stands in for its third line, which installs a toolchain.
fn follow(heading: &str, install: impl FnOnce(&mut Desk)) -> Desk {
    let (mut desk, lines) = (Desk::new(), guide(heading));
    for line in &lines[..2] {
        desk.sh(line).exits(0);
    }
    // No component is built twice with the same bytes, so a shared cache would only grow.
    desk.env = vec![("PROVISO_CACHE", desk.path("../cache"))];
    install(&mut desk);
    for line in &lines[3..] {
        if line == "proviso test" && desk.path("agent/.venv").exists() {
            shows_progress_on_a_terminal(&mut desk);
        }
        let ran = desk.sh(line).exits(0);
        assert!(!ran.err.contains(['\r']) && !ran.err.contains("warning"), "{}", ran.err);
    }
    desk.sh("proviso show last").says("I have refunded 50.00 for order A-1001.");

    desk.sh(&format!("proviso run 'Refund A-1002, 19.99' {CALLER} --fail-on rejected")).exits(0);
    let db = rusqlite::Connection::open(desk.path("shop.db")).unwrap();
    db.execute_batch("DELETE FROM refunds; DELETE FROM orders WHERE id = 'A-1002'").unwrap();
    desk.sh("proviso replay last").exits(0).says("identical");

    let example = root().join("examples/refund");
    desk.sh(&format!("proviso test -m '{}' --agent agent.wasm", example.display())).exits(0);
    desk
}

fn shows_progress_on_a_terminal(desk: &mut Desk) {
    let on_a_terminal = r#"python3 -c 'import pty; pty.spawn(["proviso", "check"])' </dev/null"#;
    desk.sh(on_a_terminal).says("\rcompiling a component of ").says(" \r").says(": 1 query");
}

/// Puts the probe in the agent's place, and the agent beside it.
fn plant(desk: &Desk, ending: &str, probe: &str) {
    let agent = format!("agent/agent.{ending}");
    desk.write(&format!("agent/refund.{ending}"), &desk.read(&agent));
    desk.write(&agent, probe);
}

fn the_sdk_works(desk: &mut Desk) {
    desk.append("proviso.toml", include_str!("probe.toml"));
    desk.write("replies.jsonl", r#"{"content": "Hi"}"#);
    let mut probe = || {
        let flags = "--session talk --now 2030-01-01T00:00:00Z --json";
        let run = desk.sh(&format!("proviso run probe {CALLER} {flags}")).exits(0).json();
        serde_json::from_str::<Value>(run["output"].as_str().unwrap()).unwrap()
    };
    let (first, second) = (probe(), probe());
    assert_ne!(first["random"], second["random"]);
    let expected = json!({
        "refused": "unknown", "big": "9007199254740993", "arithmetic": "-0.15",
        "held": ["held", false, "waiting for approval"], "newer": ["unknown", false, "escrowed"],
        "report": [false, "it never passes"], "chat": "Hi", "actions": ["refund", "note"],
        "history": ["probe"], "caller": {"customer_id": "C-1"}, "seconds": 1_893_456_000,
        "random": second["random"],
    });
    assert_eq!(second, expected);
    desk.sh("proviso show last").says("stdout: printed").says("warn: logged");
    desk.sh("proviso replay last").exits(0).says("identical");
}

fn a_crash_is_explained(desk: &mut Desk, message: &str, trace: &[&str]) {
    has(&desk.sh(&format!("proviso run fail {CALLER} --json")).exits(1).json()["error"], message);
    let shown = desk.sh("proviso show last").says("the probe was told to fail");
    trace.iter().fold(shown, |shown, frame| shown.says(frame));
}

/// `usage` has to pass `check` with the types of awkward names. Each mistake, made in `file`, has
/// to fail it with the given words.
fn mistakes_do_not_compile(
    desk: &mut Desk,
    (check, file, usage): (&str, &str, &str),
    mistakes: &[(&str, &str, &str)],
) {
    desk.append("proviso.toml", include_str!("awkward.toml"));
    desk.sh("proviso types").exits(0);
    desk.append(file, usage);
    desk.sh(check).exits(0);
    let sound = desk.read(file);
    for (right, wrong, error) in mistakes {
        desk.edit(file, right, wrong);
        assert_ne!(desk.sh(check).says(error).code, 0);
        desk.write(file, &sound);
    }
}

#[test]
#[ignore = "needs a Rust compiler for Wasm: cargo xtask test --all"]
fn rust() {
    let file = "agent/src/lib.rs";
    let mut desk = follow("In Rust", |desk| {
        desk.env.push(("RUSTC", program("PROVISO_TEST_RUSTC")));
        desk.env.push(("CARGO_TARGET_DIR", target().join("tmp/agents")));
        let fail = "assert!(request.input != \"fail\", \"the probe was told to fail\");\nlet lines";
        desk.edit(file, "let lines", fail);
    });
    a_crash_is_explained(&mut desk, "\n  in ", &["src/lib.rs:9"]);
    let usage = r#"
        pub fn book(host: &Host) -> Result<Outcome> {
            use manifest::*;
            let _: Option<Decimal> = query_type(host, &TypeArgs {})?.remove(0).n_2nd___total;
            let lines = vec![BookArgsLines { count: 1, gift: None }];
            propose_book(host, &BookArgs { from: "".into(), fn_: BookArgsFn::AB2, lines, tags: None })
        }"#;
    let mistakes = [
        ("amount, reason", "amount: 5.0, reason", "expected `Decimal`"),
        ("count: 1", "cuont: 1", "no field named `cuont`"),
    ];
    mistakes_do_not_compile(&mut desk, ("proviso build", file, usage), &mistakes);
    desk.append(file, "}");
    let before = std::fs::read(desk.path("agent.wasm")).unwrap();
    assert_eq!(desk.sh("proviso build --json").exits(1).json(), json!({"ok": false}));
    assert!(before == std::fs::read(desk.path("agent.wasm")).unwrap());
}

#[test]
#[ignore = "needs componentize-py and mypy: cargo xtask test --all"]
fn python() {
    let mut desk = follow("In Python", |desk| {
        std::os::unix::fs::symlink(program("PROVISO_TEST_VENV"), desk.path("agent/.venv")).unwrap();
        plant(desk, "py", include_str!("probe.py"));
    });
    the_sdk_works(&mut desk);
    let trace = ["File \"agent.py\", line 19, in fail", "return fail()"];
    a_crash_is_explained(&mut desk, "ValueError: the probe was told to fail", &trace);
    let usage = r#"
import manifest
def book(host: Host) -> Decimal | None:
    manifest.propose_book(host, {"from": "", "fn": "a-b", "lines": [{"count": 1}], "tags": [None]})
    return manifest.query_type(host, {})[0]['2nd \\"total']
"#;
    // Each gives the file another size, or within one second mypy's cache would miss the change.
    let mistakes = [
        ("\"amount\": amount", "\"amount\": 5.0", "has type \"float\""),
        ("\"count\"", "\"counted\"", "counted"),
        ("\"a-b\"", "\"a+b+c+d\"", "a+b+c+d"),
    ];
    let check = &guide("In Python")[3];
    mistakes_do_not_compile(&mut desk, (check, "agent/refund.py", usage), &mistakes);
}

#[test]
#[ignore = "needs jco and tsc: cargo xtask test --all"]
fn typescript() {
    let mut desk = follow("In TypeScript", |desk| {
        let installed = program("PROVISO_TEST_NODE_MODULES");
        std::os::unix::fs::symlink(installed, desk.path("agent/node_modules")).unwrap();
        plant(desk, "ts", include_str!("probe.ts"));
    });
    the_sdk_works(&mut desk);
    let trace = ["at fail (agent.ts:12)", "(agent.ts:7)"];
    a_crash_is_explained(&mut desk, "Error: the probe was told to fail", &trace);
    let usage = r#"
        import * as manifest from "./manifest.ts";
        export function book(host: Host): Decimal | null | undefined {
          manifest.proposeBook(host, { from: "", fn: "a-b", lines: [{ count: 1 }], tags: [null] });
          return manifest.queryType(host, {})[0]?.['2nd \\"total'];
        }"#;
    let mistakes = [
        ("id, amount }", "id, amount: 5.0 }", "not assignable to type 'Decimal'"),
        ("count: 1", "cuont: 1", "cuont"),
        ("\"a-b\"", "\"a+b\"", "a+b"),
    ];
    let check = &guide("In TypeScript")[3];
    mistakes_do_not_compile(&mut desk, (check, "agent/refund.ts", usage), &mistakes);
    desk.append("agent/refund.ts", "}");
    desk.sh("proviso build").exits(1).says("refund.ts");
}
