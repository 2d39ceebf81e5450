//! Guests that try to use up the host's time, memory or ledger. Each is a test by itself, and
//! endurance.rs puts one process through them all.

use serde_json::{Value, json};

use super::guest::{Guest, LOG, PROPOSE, logged};
use super::wasi::{CLOCK, NETWORK, STDOUT};
use crate::support::each;

pub enum Fate {
    /// Why no run is started.
    Refused(&'static str),
    Limit(&'static str),
    Trap(&'static str),
}

use Fate::{Limit, Refused, Trap};

pub struct Bomb {
    pub name: &'static str,
    pub guest: Guest,
    pub fate: Fate,
}

macro_rules! bombs {
    ($($(#[$doc:meta])* $name:ident: $guest:expr => $fate:expr;)*) => {
        $(
            $(#[$doc])*
            #[test]
            fn $name() {
                match $fate {
                    Refused(why) => $guest.is_refused(why),
                    Limit(error) => drop($guest.ends("limit", error)),
                    Trap(error) => drop($guest.ends("trap", error)),
                }
            }
        )*

        #[cfg(target_os = "linux")]
        pub fn all() -> Vec<Bomb> {
            vec![$(Bomb { name: stringify!($name), guest: $guest, fate: $fate }),*]
        }
    };
}

// Only fuel and time are lowered, to keep the tests short. Every other limit is the default.
const LITTLE_FUEL: &str = "fuel = 10_000_000";
const LITTLE_TIME: &str = "time = '300ms'\nfuel = 9_000_000_000_000_000";

const FUEL: Fate = Limit("the agent ran out of fuel after 10000000 units (`limits.fuel`)");
const TIME: Fate = Limit("the agent ran for more than 300ms (`limits.time`)");
const MEMORY: Fate =
    Limit("the agent asked for more than 134217728 bytes of memory (`limits.memory`)");
const MESSAGE: Fate =
    Limit("the agent passed a message of more than 1048576 bytes (`limits.message`)");
const LOGGED: Fate = Limit("the agent logged more than 262144 bytes (`limits.log`)");
const HANDLES: Fate = Limit("the agent held more than 1000 WASI handles");
const READS: Fate = Limit("the agent made more than 1000 reads (`limits.reads`)");
const PROPOSALS: Fate =
    Limit("the agent went on proposing past the limit of 1000 (`limits.proposals`)");

const SPIN: &str = "(loop $again (br $again))";
const ORDER: &str = r#"{"order_id": "A-1001"}"#;
const TOO_MUCH: &str = r#"{"order_id": "A-1001", "amount": 5000}"#;

/// Makes 120 MiB of memory resident, and all but its first 2 MiB a valid string.
const SWELL: &str = "(drop (memory.grow (i32.const 1888)))
    (memory.fill (i32.const 0x200000) (i32.const 65) (i32.const 0x7600000))";
const SWOLLEN: &str = "(i32.const 0x200000) (i32.const 0x7600000)";

fn forever(imports: &str, step: &str) -> Guest {
    Guest::module(&format!("{imports} (func $main (loop $again {step} (br $again)))"))
}

fn starting_with(body: &str) -> Guest {
    Guest::module(&format!("(func $start {body}) (start $start) (func $main)"))
}

/// Thirty components, each of which instantiates the one before it twice.
fn doubling() -> Guest {
    let twice = |level: usize| {
        let instance = format!("(instance (instantiate $c{}))", level - 1);
        format!("(component $c{level} {instance} {instance})")
    };
    let levels: String = (1..=30).map(twice).collect();
    Guest::component(&format!("(component $c0) {levels} (instance (instantiate $c30))"))
}

/// The same, made by a component that is handed another inside an instance, and so with no
/// instantiation that can be counted where it is written.
fn doubling_out_of_sight() -> Guest {
    let apply = |level: usize| {
        format!(
            r#"(instance $i{level} (instantiate $double (with "in" (instance $i{}))))"#,
            level - 1
        )
    };
    Guest::component(&format!(
        r#"(component $double
          (import "in" (instance $in (export "it" (component))))
          (alias export $in "it" (component $once))
          (component $twice (instance (instantiate $once)) (instance (instantiate $once)))
          (export "it" (component $twice)))
        (component $empty)
        (instance $i0 (export "it" (component $empty)))
        {}
        (instance (instantiate (component $i30 "it")))"#,
        (1..=30).map(apply).collect::<String>()
    ))
}

bombs! {
    an_endless_loop: forever("", "").limits(LITTLE_FUEL) => FUEL;
    an_endless_loop_with_fuel_to_spare: forever("", "").limits(LITTLE_TIME) => TIME;
    an_endless_start_function: starting_with(SPIN).limits(LITTLE_FUEL) => FUEL;
    an_endless_start_function_with_fuel_to_spare: starting_with(SPIN).limits(LITTLE_TIME) => TIME;
    /// The host calls this to hand over the request.
    an_endless_allocator: Guest::module(&format!(
        r#"(func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) {SPIN} (i32.const 0))
        (func $main)"#
    )).limits(LITTLE_FUEL) => FUEL;
    /// The host calls this once it has the answer.
    an_endless_clean_up: Guest::module(&format!(
        r#"(func (export "cabi_post_run") (param i32) {SPIN}) (func $main)"#
    )).limits(LITTLE_TIME) => TIME;
    endless_sleeps: forever(CLOCK,
        "(i32.store (i32.const 0) (call $timer (i64.const 1_000_000_000)))
        (call $block (i32.load (i32.const 0)))
        (call $drop_timer (i32.load (i32.const 0)))",
    ).limits(LITTLE_TIME) => TIME;
    /// The work is the host's, and costs the guest next to no fuel.
    endless_random_bytes: forever(
        r#"(import "wasi:random/random@0.2.0" "get-random-bytes" (func $random (param i64 i32)))"#,
        "(call $random (i64.const 0x100000) (i32.const 0))",
    ).limits(LITTLE_TIME) => TIME;

    memory_that_grows: Guest::puppet(json!([["hoard"]])) => MEMORY;
    memory_that_starts_at_4_gib: Guest::module("(memory 65536) (func $main)") => MEMORY;
    /// Each is under the limit.
    memories_that_add_up: Guest::component(&format!(
        "(core module $fat (memory 800)
          (func $fill (memory.fill (i32.const 0) (i32.const 1) (i32.const 52428800))) (start $fill))
        {}", "(core instance (instantiate $fat))".repeat(3)
    )) => MEMORY;
    many_memories: Guest::component(&format!(
        "(core module $many {}) (core instance (instantiate $many))", "(memory 1)".repeat(99)
    )) => Refused("it cannot be compiled: module memory does not fit in pooling allocator requirements: \
        defined memories count of 99 exceeds the per-instance limit of 4");
    a_table_that_grows: forever(
        "(table $table 0 funcref)", "(drop (table.grow $table (ref.null func) (i32.const 30_000)))",
    ) => Limit("the agent asked for a table of more than 100000 elements");
    a_table_that_starts_huge: Guest::module("(table 9_000_000 funcref) (func $main)")
        => Refused("it cannot be compiled: module table does not fit in pooling allocator requirements: \
        table index 0 has a minimum element size of 9000000 which exceeds the limit of 100000");
    many_tables: Guest::module(&format!("{} (func $main)", "(table 100_000 funcref)".repeat(99)))
        => Refused("it cannot be compiled: module table does not fit in pooling allocator requirements: \
        defined tables count of 99 exceeds the per-instance limit of 8");
    many_instances: Guest::component(&format!(
        "(core module $one) {}", "(core instance (instantiate $one))".repeat(500)
    )) => Refused("it cannot be compiled: The component transitively contains 501 core module \
        instances, which exceeds the configured maximum of 64 in the pooling allocator");
    a_billion_instances: doubling() => Refused("it makes more than 64 instances");
    a_billion_instances_out_of_sight: doubling_out_of_sight()
        => Refused("it passes a component to a component, which is not supported");
    endless_recursion: Guest::module("(func $main (call $main))")
        => Limit("the agent overflowed its stack");
    /// The host's own frames go on top of a stack that is nearly full.
    endless_recursion_through_the_host: Guest::module(&format!(
        "{CLOCK} (func $main (drop (call $now)) (call $main))"
    )) => Limit("the agent overflowed its stack");
    a_huge_function: Guest::module(&format!(
        "(func $main {})", "(drop (v128.const i64x2 0 0))".repeat(120_000)
    )) => Refused("it has a function of more than 2097152 bytes");
    resources_of_its_own: Guest::component(
        "(type $thing (resource (rep i32))) (core func (canon resource.new $thing))",
    ) => Refused("it makes resources of its own, whose handles no limit bounds");
    hoarded_streams: forever(STDOUT, "(drop (call $stdout))") => HANDLES;
    hoarded_timers: forever(CLOCK, "(drop (call $timer (i64.const 1)))") => HANDLES;
    hoarded_networks: forever(NETWORK, "(drop (call $network))") => HANDLES;

    an_output_one_byte_too_long: Guest::module(
        "(func $main (call $answer (i32.const 0x20000) (i32.const 0x100001)))",
    ) => MESSAGE;
    a_huge_output: Guest::module(&format!("(func $main {SWELL} (call $answer {SWOLLEN}))"))
        => MESSAGE;
    a_huge_log_line: Guest::module(&format!(
        "{LOG} (func $main {SWELL} (call $log (i32.const 1) {SWOLLEN}))"
    )) => MESSAGE;
    a_huge_proposal: Guest::module(&format!(
        "{PROPOSE} (func $main {SWELL} (call $propose {SWOLLEN} {SWOLLEN} (i32.const 0)))"
    )) => MESSAGE;
    a_huge_read: Guest::puppet(json!([["inflate", "2000000", "query", "order", " "]])) => MESSAGE;
    a_huge_poll: Guest::module(&format!(
        "{CLOCK} (func $main {SWELL} (call $poll (i32.const 0x200000) (i32.const 0x1d80000) (i32.const 0)))"
    )) => MESSAGE;
    a_terabyte_of_random_bytes: Guest::module(
        r#"(import "wasi:random/random@0.2.0" "get-random-bytes" (func $random (param i64 i32)))
        (func $main (call $random (i64.const 0x10000000000) (i32.const 0)))"#,
    ) => Trap("the agent asked for more than 1048576 random bytes at once");
    a_terabyte_of_zeroes: Guest::module(&format!(
        r#"{STDOUT}
        (import "wasi:io/streams@0.2.0" "[method]output-stream.write-zeroes" (func $zeroes (param i32 i64 i32)))
        (func $main (call $zeroes (call $stdout) (i64.const 0x10000000000) (i32.const 0)))"#
    )) => Trap("cannot write more zeroes than `check_write` allows");
    an_output_outside_its_memory: Guest::module(
        "(func $main (call $answer (i32.const -8) (i32.const 64)))",
    ) => Trap("string pointer/length out of bounds of memory");
    an_output_that_is_not_utf_8: Guest::module("(func $main (call $put (i32.const 0xff)))")
        => Trap("invalid utf-8 sequence of 1 bytes from index 0");

    a_flood_of_reads: Guest::puppet(json!([["forever", "query", "order", ORDER]])) => READS;
    a_flood_of_model_calls: Guest::puppet(json!([["forever", "chat", "{}"]])) => READS;
    a_flood_of_empty_log_lines: Guest::puppet(json!([["forever", "log", ""]])) => LOGGED;
    a_flood_of_standard_output: Guest::module(&format!(
        r#"{STDOUT} (func $main (local $out i32)
          (local.set $out (call $stdout))
          (loop $again (call $write (local.get $out) (text "a line of filler\n") (i32.const 0)) (br $again)))"#
    )) => LOGGED;
    a_flood_of_proposals: Guest::puppet(json!([["forever", "propose", "refund", TOO_MUCH]]))
        => PROPOSALS;
    /// A gigabyte in all, from a guest whose own memory is full. The run keeps none of it.
    a_flood_of_large_proposals: Guest::module(&format!(
        r#"{PROPOSE} (func $main {SWELL} (loop $again
          (call $propose (text "refund") (i32.const 0x200000) (i32.const 1_000_000) (i32.const 0))
          (br $again)))"#
    )) => PROPOSALS;
}

#[test]
fn a_flood_is_recorded_up_to_its_limit() {
    let flood = |limits, step: Value, error| {
        Guest::puppet(json!([step])).limits(limits).ends("limit", error)
    };

    let error = "the agent made more than 3 reads (`limits.reads`)";
    let shop = flood("reads = 3", json!(["forever", "query", "order", ORDER]), error);
    assert_eq!(shop.ledger("SELECT count(*) FROM entries WHERE kind = 'read'"), json!([[3]]));

    let error = "the agent logged more than 200 bytes (`limits.log`)";
    let shop = flood("log = 200", json!(["forever", "log", "again"]), error);
    assert_eq!(logged(&shop), json!([["info", "again"], ["info", "again"]]));

    let error = "the agent went on proposing past the limit of 2 (`limits.proposals`)";
    let shop = flood("proposals = 2", json!(["forever", "propose", "refund", TOO_MUCH]), error);
    let stages = each(&shop.cli(&["show", "last", "--json"]).json()["proposals"], "stage");
    assert_eq!(stages, json!([&["check"; 2][..], &["limit"; 10]].concat()));
}

#[test]
fn deep_json() {
    let guest = Guest::puppet(json!([
        ["inflate", "1000000", "propose", "refund", "["],
        ["inflate", "100000", "propose", "refund", r#"{"amount":"#],
        ["inflate", "1000000", "query", "order", "["],
        [
            "propose",
            "refund",
            format!(r#"{{"order_id": {}{}}}"#, "[".repeat(50_000), "]".repeat(50_000))
        ],
    ]));
    let run = guest.run_in(&guest.shop(), &["--json"]).exits(0).json();
    assert_eq!(each(&run["proposals"], "stage"), json!(["schema", "schema", "schema"]));
    let unclosed = "args is not valid JSON: EOF while parsing a list at line 1 column 1000000";
    assert_eq!(
        each(&run["proposals"], "reason"),
        json!([
            unclosed,
            "args is not valid JSON: EOF while parsing a value at line 1 column 1000000",
            "args.order_id must be a string, not a list",
        ])
    );
    let told: Value = serde_json::from_str(run["output"].as_str().unwrap()).unwrap();
    assert_eq!(told[2], json!({"code": "schema", "message": unclosed}));
}

#[test]
fn a_proposal_somewhat_too_large_is_rejected_and_kept_as_a_hash() {
    let guest = Guest::puppet(json!([["inflate", "2000000", "propose", "refund", " "]]));
    let shop = guest.shop();
    let run = guest.run_in(&shop, &["--json"]).exits(0).json();
    assert_eq!(each(&run["proposals"], "stage"), json!(["limit"]));
    assert_eq!(
        run["proposals"][0]["reason"],
        "a proposal may be at most 1048576 bytes (`limits.message`)"
    );
    assert_eq!(
        shop.ledger("SELECT data ->> '$.sent.args.bytes' FROM entries WHERE kind = 'proposal'"),
        json!([[2_000_000]])
    );
}
