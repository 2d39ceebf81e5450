//! Guests that use the WASI that stock toolchains import, and find nothing behind it.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::guest::{Guest, LOG, logged};
use crate::support::Ran;

pub const STDOUT: &str = r#"
    (import "wasi:cli/stdout@0.2.0" "get-stdout" (func $stdout (result i32)))
    (import "wasi:io/streams@0.2.0" "[method]output-stream.write" (func $write (param i32 i32 i32 i32)))"#;

pub const CLOCK: &str = r#"
    (import "wasi:clocks/monotonic-clock@0.2.0" "now" (func $now (result i64)))
    (import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration" (func $timer (param i64) (result i32)))
    (import "wasi:io/poll@0.2.0" "[method]pollable.block" (func $block (param i32)))
    (import "wasi:io/poll@0.2.0" "[method]pollable.ready" (func $ready (param i32) (result i32)))
    (import "wasi:io/poll@0.2.0" "[resource-drop]pollable" (func $drop_timer (param i32)))
    (import "wasi:io/poll@0.2.0" "poll" (func $poll (param i32 i32 i32)))"#;

const SAY_SECONDS: &str = "(call $say (i64.div_u (call $now) (i64.const 1_000_000_000)))";

pub const NETWORK: &str = r#"
    (import "wasi:sockets/instance-network@0.2.0" "instance-network" (func $network (result i32)))"#;

const WRONG_HANDLE: &str = "handle index 1 used with the wrong type, \
    expected guest-defined resource but found a different guest-defined resource";

#[test]
fn there_are_no_folders() {
    Guest::module(
        r#"(import "wasi:filesystem/preopens@0.2.0" "get-directories" (func $folders (param i32)))
        (func $main
          (i32.store (i32.const 4) (i32.const 99))
          (call $folders (i32.const 0))
          (call $say_word (i32.const 4)))"#,
    )
    .answers("0");
}

/// It guesses a handle, and then tries one of another kind.
#[test]
fn a_forged_descriptor_deletes_nothing() {
    for (handle, error) in
        [("(i32.const 3)", "unknown handle index 3"), ("(call $network)", WRONG_HANDLE)]
    {
        let shop = Guest::module(&format!(
            r#"{NETWORK}
            (import "wasi:filesystem/types@0.2.0" "[method]descriptor.unlink-file-at"
              (func $unlink (param i32 i32 i32 i32)))
            (func $main (call $unlink {handle} (text "schema.sql") (i32.const 0)))"#
        ))
        .ends("trap", error);
        assert!(shop.path("schema.sql").exists());
    }
}

#[test]
fn no_socket_can_be_made_and_no_name_looked_up() {
    // Each result is `1 1`: an error, and `access-denied`.
    Guest::module(&format!(
        r#"{NETWORK}
        (import "wasi:sockets/tcp-create-socket@0.2.0" "create-tcp-socket" (func $tcp (param i32 i32)))
        (import "wasi:sockets/udp-create-socket@0.2.0" "create-udp-socket" (func $udp (param i32 i32)))
        (import "wasi:sockets/ip-name-lookup@0.2.0" "resolve-addresses" (func $resolve (param i32 i32 i32 i32)))
        (import "wasi:sockets/network@0.2.0" "[resource-drop]network" (func $drop (param i32)))
        (func $result
          (call $say_byte (i32.const 0))
          (call $say_byte (i32.const 4))
          (i64.store (i32.const 0) (i64.const 0)))
        (func $main (local $network i32)
          (call $tcp (i32.const 0) (i32.const 0)) (call $result)
          (call $udp (i32.const 0) (i32.const 0)) (call $result)
          (local.set $network (call $network))
          (call $resolve (local.get $network) (text "127.0.0.1") (i32.const 0)) (call $result)
          (call $drop (local.get $network)))"#
    ))
    .answers("1 1 1 1 1 1");
}

#[test]
fn a_forged_socket_connects_to_nothing() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    for (socket, error) in [
        ("(i32.const 7)", "unknown handle index 7"),
        // It asks for a socket, and takes the error for one. That is the network's handle.
        ("(call $tcp (i32.const 0) (i32.const 0)) (i32.load (i32.const 4))", WRONG_HANDLE),
    ] {
        // The last six words of the address are those that only IPv6 uses.
        Guest::module(&format!(
            r#"{NETWORK}
            (import "wasi:sockets/tcp-create-socket@0.2.0" "create-tcp-socket" (func $tcp (param i32 i32)))
            (import "wasi:sockets/tcp@0.2.0" "[method]tcp-socket.start-connect"
              (func $connect (param i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32)))
            (func $main
              (call $connect {socket} (call $network)
                (i32.const 0) (i32.const {port}) (i32.const 127) (i32.const 0) (i32.const 0) (i32.const 1)
                (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0)
                (i32.const 0)))"#
        ))
        .ends("trap", error);
    }
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

/// The host has variables, arguments and a working folder.
#[test]
fn there_is_no_environment() {
    Guest::module(
        r#"(import "wasi:cli/environment@0.2.0" "get-environment" (func $variables (param i32)))
        (import "wasi:cli/environment@0.2.0" "get-arguments" (func $arguments (param i32)))
        (import "wasi:cli/environment@0.2.0" "initial-cwd" (func $folder (param i32)))
        (import "wasi:cli/terminal-stdout@0.2.0" "get-terminal-stdout" (func $terminal (param i32)))
        (func $main
          (memory.fill (i32.const 0) (i32.const 9) (i32.const 64))
          (call $variables (i32.const 0)) (call $say_word (i32.const 4))
          (call $arguments (i32.const 8)) (call $say_word (i32.const 12))
          (call $folder (i32.const 16)) (call $say_byte (i32.const 16))
          (call $terminal (i32.const 32)) (call $say_byte (i32.const 32)))"#,
    )
    .answers("0 0 0 0");
}

#[test]
fn the_hosts_standard_input_is_not_the_guests() {
    let shop = Guest::module(
        r#"(import "wasi:cli/stdin@0.2.0" "get-stdin" (func $stdin (result i32)))
        (import "wasi:io/streams@0.2.0" "[method]input-stream.blocking-read" (func $read (param i32 i64 i32)))
        (func $main
          (call $read (call $stdin) (i64.const -1) (i32.const 0))
          (call $say_byte (i32.const 0))
          (call $say_byte (i32.const 4)))"#,
    )
    .shop();
    let (before, stdin) = (shop.state(), std::fs::File::open(shop.path("schema.sql")).unwrap());
    let run = Ran::of(shop.command(&["run", "--json"]).stdin(stdin)).exits(0).json();
    // An error, and `closed`.
    assert_eq!((&run["output"], shop.state()), (&json!("1 1"), before));
}

/// Anything else on the host's standard output would spoil the JSON.
#[test]
fn what_is_printed_goes_to_the_ledger_in_order() {
    let shop = Guest::module(&format!(
        r#"{STDOUT} {LOG}
        (import "wasi:cli/stderr@0.2.0" "get-stderr" (func $stderr (result i32)))
        (func $main
          (call $write (call $stdout) (text "{{\"status\": ") (i32.const 0))
          (call $write (call $stdout) (text "\"forged\"}}\n") (i32.const 0))
          (call $log (i32.const 2) (text "between"))
          (call $write (call $stderr) (text "last") (i32.const 0)))"#
    ))
    .answers("");
    assert_eq!(
        logged(&shop),
        json!([["stdout", "{\"status\": \"forged\"}\n"], ["warn", "between"], ["stderr", "last"]])
    );
}

#[test]
fn exiting_ends_the_guest_and_not_the_host() {
    Guest::module(
        r#"(import "wasi:cli/exit@0.2.0" "exit" (func $exit (param i32)))
        (func $main (call $exit (i32.const 0)))"#,
    )
    .ends("trap", "the agent exited instead of returning");
}

#[test]
fn a_sleep_of_a_year_moves_only_the_guests_clock() {
    let guest = Guest::module(&format!(
        r#"{CLOCK}
        (import "wasi:clocks/wall-clock@0.2.0" "now" (func $date (param i32)))
        (func $main
          (call $date (i32.const 0)) (call $say (i64.load (i32.const 0)))
          (call $block (call $timer (i64.const 31_536_000_000_000_000)))
          (call $date (i32.const 0)) (call $say (i64.load (i32.const 0))))"#
    ));
    let run = guest.run_in(&guest.shop(), &["--json", "--now", "2030-01-01T00:00:00Z"]).json();
    assert_eq!(run["output"], "1893456000 1924992000");
}

#[test]
fn the_longest_sleep_does_not_wrap_the_clock() {
    Guest::module(&format!(
        "{CLOCK}
        (func $sleep (call $block (call $timer (i64.const -1))) (call $say (call $now)))
        (func $main (call $sleep) (call $sleep))"
    ))
    .answers(&format!("{0} {0}", u64::MAX));
}

/// Otherwise every time-out in a guest would fire, however soon its work was done.
#[test]
fn a_wait_for_several_timers_ends_at_the_earliest() {
    // It says how many are ready, the first of them, and the time.
    Guest::module(&format!(
        "{CLOCK}
        (func $main
          (i32.store (i32.const 16) (call $timer (i64.const 60_000_000_000)))
          (i32.store (i32.const 20) (call $timer (i64.const 2_000_000_000)))
          (i32.store (i32.const 24) (call $timer (i64.const 90_000_000_000)))
          (call $poll (i32.const 16) (i32.const 3) (i32.const 0))
          (call $say_word (i32.const 4)) (call $say_word (i32.load (i32.const 0))) {SAY_SECONDS}
          (call $block (i32.load (i32.const 24))) {SAY_SECONDS})"
    ))
    .answers("1 1 2 90");
}

#[test]
fn a_timer_that_is_not_waited_for_takes_no_time() {
    Guest::module(&format!(
        r#"{CLOCK} {STDOUT}
        (import "wasi:io/streams@0.2.0" "[method]output-stream.subscribe" (func $writable (param i32) (result i32)))
        (func $main (local $soon i32)
          (i32.store (i32.const 16) (call $timer (i64.const 60_000_000_000)))
          (call $say (i64.extend_i32_u (call $ready (i32.load (i32.const 16)))))
          (i32.store (i32.const 20) (call $writable (call $stdout)))
          (call $poll (i32.const 16) (i32.const 2) (i32.const 0))
          (call $say_word (i32.const 4)) (call $say_word (i32.load (i32.const 0)))
          ;; Asking again and again must still come to an end.
          (local.set $soon (call $timer (i64.const 100_000)))
          (loop $again (br_if $again (i32.eqz (call $ready (local.get $soon)))))
          {SAY_SECONDS})"#
    ))
    .answers("0 1 1 0");
}

#[test]
fn random_numbers_come_from_the_seed_in_the_ledger() {
    let guest = Guest::module(
        r#"(import "wasi:random/random@0.2.0" "get-random-u64" (func $random (result i64)))
        (func $main (call $say (call $random)))"#,
    );
    let shop = guest.shop();
    let outputs = [(); 2].map(|()| {
        let run = guest.run_in(&shop, &["--json"]).exits(0).json();
        let seed = shop.ledger(&format!(
            "SELECT atom FROM entries, json_tree(body) WHERE key = 'seed' AND run = '{}'",
            run["run"].as_str().unwrap()
        ));
        let seed = hex::decode(seed[0][0].as_str().unwrap()).unwrap();
        let block = Sha256::digest([&seed[..], &1u64.to_be_bytes()].concat());
        assert_eq!(run["output"], u64::from_be_bytes(block[..8].try_into().unwrap()).to_string());
        run["output"].clone()
    });
    assert_ne!(outputs[0], outputs[1]);
}

#[test]
fn a_replay_has_the_runs_clock_and_random_numbers() {
    let guest = Guest::module(
        r#"(import "wasi:random/random@0.2.0" "get-random-u64" (func $random (result i64)))
        (import "wasi:clocks/wall-clock@0.2.0" "now" (func $date (param i32)))
        (func $main
          (call $say (call $random))
          (call $date (i32.const 0)) (call $say (i64.load (i32.const 0))) (call $say_word (i32.const 8)))"#,
    );
    let shop = guest.shop();
    guest.run_in(&shop, &[]).exits(0);
    shop.cli(&["replay", "last"]).exits(0);
    let seed = "0".repeat(64);
    shop.edit_ledger(&format!(
        "UPDATE entries SET body = json_replace(body, '$.agent.seed', '{seed}')"
    ));
    shop.cli(&["replay", "last"]).exits(1).says("different at the end");
}

#[test]
fn a_function_that_wasi_does_not_have_does_nothing() {
    Guest::component(
        r#"(import "wasi:cli/environment@0.2.0" (instance $wasi (export "spawn" (func))))
        (core func $spawn (canon lower (func $wasi "spawn")))
        (core module $caller (import "" "spawn" (func $spawn)) (start $spawn))
        (core instance (instantiate $caller (with "" (instance (export "spawn" (func $spawn))))))"#,
    )
    .ends("trap", "`spawn` has nothing behind it");
}
