//! Guests that ask for more than the world has. None of them gets as far as a run.

use super::guest::Guest;

const NOT_LISTED: &str = "it is not on the allowlist";

#[track_caller]
fn importing(name: &str, item: &str, why: &str) {
    Guest::component(&format!(r#"(import "{name}" {item})"#))
        .is_refused(&format!("its import `{name}` is refused: {why}"));
}

/// So each of the others is refused for its import alone.
#[test]
fn the_same_guest_with_the_real_gate_runs() {
    let propose = r#"(func (param "action" string) (param "args" string) (result string))"#;
    for version in ["0.1.0", "0.1.7"] {
        Guest::component(&format!(
            r#"(import "proviso:agent/gate@{version}" (instance (export "propose" {propose})))"#
        ))
        .answers("ran");
    }
}

#[test]
fn http() {
    importing(
        "wasi:http/outgoing-handler@0.2.0",
        r#"(instance (export "handle" (func)))"#,
        "an agent has no network; with jco, build with `--disable all`",
    );
}

#[test]
fn a_database() {
    importing("wasi:keyvalue/store@0.2.0", r#"(instance (export "set" (func)))"#, NOT_LISTED);
}

/// Wasmtime's linker would accept this one.
#[test]
fn an_unknown_interface_with_no_functions() {
    importing("acme:ledger/admin@1.0.0", "(instance)", NOT_LISTED);
}

#[test]
fn a_name_that_looks_like_the_gate() {
    for name in [
        "provlso:agent/gate@0.1.0",
        "proviso:agents/gate@0.1.0",
        "proviso:agent/gate-admin@0.1.0",
        "proviso:agent/GATE@0.1.0",
        "gate",
    ] {
        importing(name, "(instance)", NOT_LISTED);
    }
}

#[test]
fn a_name_with_a_cyrillic_letter() {
    let name = "proviso:agent/g\u{430}te@0.1.0";
    Guest::module(&format!(r#"(import "{name}" "propose" (func)) (func $main)"#))
        .is_refused(&format!("its import `{name}` is refused: {NOT_LISTED}"));
}

#[test]
fn another_version_of_the_gate() {
    for version in ["", "@0.2.0", "@0.10.0", "@1.1.0", "@0.1.0-admin", "@0.1.0+admin"] {
        let name = format!("proviso:agent/gate{version}");
        importing(&name, "(instance)", "this host serves version 0.1 of proviso:agent");
    }
}

#[test]
fn a_gate_with_one_more_function() {
    importing(
        "proviso:agent/gate@0.1.0",
        r#"(instance (export "approve" (func)))"#,
        "the interface has no function `approve`",
    );
}

#[test]
fn a_way_to_set_a_verdict() {
    importing(
        "proviso:agent/verdicts@0.1.0",
        r#"(instance (export "set-status" (func)))"#,
        "the interface has no function `set-status`",
    );
}

#[test]
fn a_propose_that_takes_a_caller() {
    Guest::component(
        r#"(import "proviso:agent/gate@0.1.0" (instance (export "propose"
             (func (param "action" string) (param "args" string) (param "caller" string) (result string)))))"#,
    )
    .is_refused("it does not fit the world proviso:agent/agent: component imports instance \
         `proviso:agent/gate@0.1.0`, but a matching implementation was not found in the linker: \
         instance export `propose` has the wrong type: type mismatch with parameters: \
         expected 2-tuple, found 3-tuple");
}

#[test]
fn something_other_than_an_interface() {
    for item in ["(func)", "(core module)", "(component)"] {
        importing("proviso:agent/gate@0.1.0", item, "only interfaces can be imported");
    }
}

#[test]
fn wasi_preview_1() {
    Guest::module(r#"(import "wasi_snapshot_preview1" "path_open" (func)) (func $main)"#).is_refused(
        "its import `wasi_snapshot_preview1` is refused: build for wasm32-wasip2 or wasm32-unknown-unknown, and not for WASI preview 1",
    );
}

#[test]
fn a_later_wasi() {
    let why = "only version 0.2 of WASI has an inert counterpart";
    importing("wasi:filesystem/preopens@0.3.0", "(instance)", why);
}

#[test]
fn the_hosts_memory() {
    Guest::module(r#"(import "env" "memory" (memory 1)) (func $main)"#)
        .is_refused(&format!("its import `env` is refused: {NOT_LISTED}"));
}

#[test]
fn inert_wasi_where_the_manifest_allows_none() {
    let guest = Guest::component(r#"(import "wasi:cli/environment@0.2.0" (instance))"#);
    let shop = guest.answers("ran");
    shop.edit("proviso.toml", "[agent]", "[agent]\nwasi = 'none'");
    guest.is_refused_in(
        &shop,
        r#"its import `wasi:cli/environment@0.2.0` is refused: the manifest has `wasi = "none"`"#,
    );
}
