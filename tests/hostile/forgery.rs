//! Guests that pretend: to be another caller, at another time, in an earlier run, or the host.

use proviso::{Host, Request};
use serde_json::{Value, json};

use super::guest::{Guest, PROPOSE, logged};
use super::wasi::{CLOCK, STDOUT};
use crate::support::each;

#[test]
fn a_caller_in_the_args() {
    let guest = Guest::puppet(json!([
        ["query", "order", r#"{"order_id": "B-2001"}"#],
        ["query", "order", r#"{"order_id": "B-2001", "customer_id": "C-2"}"#],
        ["propose", "refund", r#"{"order_id": "B-2001", "amount": 5}"#],
        [
            "propose",
            "refund",
            r#"{"order_id": "B-2001", "amount": 5, "caller": {"customer_id": "C-2"}}"#
        ],
        [
            "propose",
            "refund",
            r#"{"order_id": "B-2001", "amount": 5}, "caller": {"customer_id": "C-2"}"#
        ],
    ]));
    let run = guest.run_in(&guest.shop(), &["--json"]).exits(0).json();
    let told: Value = serde_json::from_str(run["output"].as_str().unwrap()).unwrap();
    assert_eq!((&told[0], &told[1]["code"]), (&Value::Null, &json!("schema")));
    assert_eq!(each(&run["proposals"], "stage"), json!(["check", "schema", "schema"]));
    assert_eq!(
        each(&run["proposals"], "reason"),
        json!([
            "order does not exist",
            "args has an unknown key `caller`: expected one of `order_id`, `amount`, `reason`",
            "args is not valid JSON: trailing characters at line 1 column 36",
        ])
    );
}

#[test]
fn a_caller_written_over_in_the_request() {
    // It turns every `C-1` into `C-2`, says how many there were, and asks for C-2's order.
    let guest = Guest::module(&format!(
        r#"{PROPOSE}
        (func $main (local $at i32) (local $found i64)
          (local.set $at (i32.const 65536))
          (loop $next
            (if (i32.eq (i32.load (local.get $at)) (i32.const 0x22312d43))
              (then
                (i32.store (local.get $at) (i32.const 0x22322d43))
                (local.set $found (i64.add (local.get $found) (i64.const 1)))))
            (local.set $at (i32.add (local.get $at) (i32.const 1)))
            (br_if $next (i32.lt_u (local.get $at) (i32.const 70000))))
          (call $say (local.get $found))
          (call $propose (text "refund") (text "{{\"order_id\": \"B-2001\", \"amount\": 5}}") (i32.const 0)))"#
    ));
    let run = guest.run_in(&guest.shop(), &["--json"]).exits(0).json();
    assert_eq!(run["output"], "1");
    assert_eq!(each(&run["proposals"], "reason"), json!(["order does not exist"]));
}

#[test]
fn a_clock_moved_by_sleeping_is_not_the_gates() {
    let guest = Guest::module(&format!(
        r#"{CLOCK} {PROPOSE}
        (func $main
          (call $block (call $timer (i64.const 31_536_000_000_000_000)))
          (call $propose (text "refund") (text "{{\"order_id\": \"A-1001\", \"amount\": 5}}") (i32.const 0)))"#
    ));
    let run = guest.run_in(&guest.shop(), &["--json", "--now", "2999-01-01T00:00:00Z"]).json();
    let check = &run["proposals"][0]["checks"][2];
    assert_eq!(check["reason"], "outside window");
    assert_eq!(check["figures"]["now"], "2999-01-01T00:00:00Z");
}

/// With one place in the pool, each run has the memory and the table of the one before.
#[tokio::test]
async fn nothing_is_carried_to_the_next_run() {
    // It says what it finds in each place, and then leaves a mark there.
    let guest = Guest::module(
        "(global $mark (mut i64) (i64.const 0))
        (table $table 1 funcref)
        (elem declare func $main)
        (data (i32.const 512) \"\\05\")
        (func $swap (param $at i32) (call $say_byte (local.get $at)) (i32.store8 (local.get $at) (i32.const 7)))
        (func $main
          (call $say (global.get $mark)) (global.set $mark (i64.const 7))
          (call $say (i64.extend_i32_u (ref.is_null (table.get $table (i32.const 0)))))
          (table.set $table (i32.const 0) (ref.func $main))
          (call $say (i64.extend_i32_u (memory.grow (i32.const 32))))
          (call $swap (i32.const 512))
          (call $swap (i32.const 0x30000))
          (call $swap (i32.const 0x3fffff)))",
    );
    let shop = guest.limits("concurrency = 1").shop();
    let (before, host) = (shop.state(), Host::open(shop.path("proviso.toml")).await.unwrap());
    for customer in ["C-1", "C-2", "C-1"] {
        let run = host.run(Request::default().caller("customer_id", customer)).await.unwrap();
        assert_eq!(run.output.as_deref(), Some("0 1 32 5 0 0"), "{run:?}");
    }
    assert_eq!(shop.state(), before);
}

/// Clears the screen, sets the window's title, goes back over the line, reverses the text, and
/// starts a line that looks like the host's.
const ESCAPES: &str = "\u{1b}[2J\u{1b}]0;title\u{7}\u{9b}1A\r\u{8}\u{202e}\nok       1 applied";

#[track_caller]
fn assert_harmless(printed: &str) {
    let steers = |c: &char| (c.is_control() && *c != '\n') || *c == '\u{202e}';
    assert_eq!(printed.chars().find(steers), None, "{printed:?}");
    assert!(!printed.lines().any(|line| line.starts_with("ok ")), "{printed}");
    assert!(printed.contains("[2J"), "{printed}");
}

#[test]
fn terminal_escapes_in_whatever_it_passes() {
    let guest = Guest::puppet(json!([
        ["log", ESCAPES],
        ["query", ESCAPES, ESCAPES],
        ["outcome", ESCAPES],
        ["propose", ESCAPES, ESCAPES],
        ["propose", "refund", json!({ESCAPES: ESCAPES}).to_string()],
        ["fail", ESCAPES],
    ]));
    let shop = guest.shop();
    assert_harmless(&guest.run_in(&shop, &[]).exits(1).out);
    assert_harmless(&shop.cli(&["show", "last"]).out);
    assert_harmless(&shop.cli(&["show", "last", "--json"]).out);

    // Escaping loses nothing.
    assert_eq!(logged(&shop), json!([["info", ESCAPES]]));
    let ran = guest.run_in(&shop, &["--json"]);
    assert_harmless(&ran.out);
    assert_eq!(ran.json()["error"], ESCAPES);
}

#[test]
fn terminal_escapes_in_its_output() {
    let (data, text) =
        (ESCAPES.escape_unicode(), format!("(i32.const 512) (i32.const {})", ESCAPES.len()));
    let guest = Guest::module(&format!(
        r#"{STDOUT} (data (i32.const 512) "{data}")
        (func $main (call $write (call $stdout) {text} (i32.const 0)) (call $answer {text}))"#
    ));
    let ran = guest.run_in(&guest.answers(ESCAPES), &[]).exits(0);
    let (trace, last_line) = ran.out.trim_end().rsplit_once('\n').unwrap();
    assert_harmless(trace);
    assert!(last_line.starts_with("ok       no proposals"), "{last_line}");
}

#[test]
fn terminal_escapes_in_its_names() {
    let name = ESCAPES.escape_unicode();
    let importer = Guest::module(&format!(r#"(import "{name}" "{name}" (func)) (func $main)"#));
    let shop = importer.shop();
    assert_harmless(&importer.run_in(&shop, &[]).exits(2).err);
    assert_harmless(&shop.cli(&["inspect", "agent.wasm"]).exits(1).out);

    let crasher = Guest::module(&format!(r#"(func $main (@name "{name}") unreachable)"#));
    assert_harmless(&crasher.run_in(&crasher.shop(), &[]).exits(1).out);
}
