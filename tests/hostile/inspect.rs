//! `proviso inspect FILE.wasm`, in a folder with no manifest and no database.

use serde_json::{Value, json};

use super::guest::{Guest, LOG, PROPOSE, REFUND};
use super::wasi::NETWORK;
use crate::support::{Project, Ran};

/// Also asserts that nothing is left behind in the folder.
fn inspect(guest: &Guest, flags: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("guest.wasm"), &guest.wasm).unwrap();
    let mut command = Project::new("", "").command(&[&["inspect", "guest.wasm"], flags].concat());
    let ran = Ran::of(command.current_dir(&folder));
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    ran
}

fn classes(reach: &Value) -> Value {
    let imports = reach["imports"].as_array().unwrap().iter();
    imports.map(|import| (import["name"].as_str().unwrap(), import["class"].clone())).collect()
}

#[test]
fn every_import_has_a_class() {
    assert_eq!(
        classes(&inspect(&Guest::puppet(json!([])), &["--json"]).exits(0).json()),
        json!({
            "proviso:agent/records@0.1.0": "read",
            "proviso:agent/verdicts@0.1.0": "read",
            "proviso:agent/model@0.1.0": "model",
            "proviso:agent/log@0.1.0": "diagnostic",
            "proviso:agent/gate@0.1.0": "propose",
        })
    );
    let guest = Guest::module(&format!("{LOG} {NETWORK} (func $main)"));
    assert_eq!(
        classes(&inspect(&guest, &["--json"]).exits(0).json()),
        json!({
            "proviso:agent/log@0.1.0": "diagnostic",
            "wasi:sockets/network@0.2.0": "inert",
            "wasi:sockets/instance-network@0.2.0": "inert",
        })
    );
    inspect(&guest, &[]).exits(0).says("diagnostic  proviso:agent/log@0.1.0 (write)");
}

#[test]
fn a_refused_import_of_a_core_module_fails() {
    let guest = Guest::raw(&format!(r#"(module {PROPOSE} (import "env" "system" (func)))"#));
    let reach = inspect(&guest, &["--json"]).exits(1).json();
    assert_eq!(reach["ok"], false);
    assert_eq!(
        reach["imports"],
        json!([
            {"name": "proviso:agent/gate@0.1.0", "class": "propose", "functions": ["propose"]},
            {"name": "env", "class": "refused", "functions": ["system"], "reason": "it is not on the allowlist"},
        ])
    );
    inspect(&guest, &[]).exits(1).says("refused     env: it is not on the allowlist");
}

/// An inner component, and a core module within that, import `wasi:http/types`.
fn nesting(outer: &str) -> Guest {
    Guest::component(&format!(
        r#"{outer}
        (component $inner
          (import "wasi:http/types@0.2.0" (instance))
          (core module (import "wasi:http/types@0.2.0" "send" (func))))
        (instance (instantiate $inner (with "wasi:http/types@0.2.0" (instance $http))))"#
    ))
}

fn nested(class: &str) -> Value {
    json!([
        {"within": "component 1", "name": "wasi:http/types@0.2.0", "class": class},
        {"within": "component 1 > module 2", "name": "wasi:http/types@0.2.0", "class": class},
    ])
}

#[test]
fn a_refused_import_is_followed_into_what_is_nested() {
    let guest = nesting(r#"(import "wasi:http/types@0.2.0" (instance $http))"#);
    let reach = inspect(&guest, &["--json"]).exits(1).json();
    assert_eq!(classes(&reach), json!({"wasi:http/types@0.2.0": "refused"}));
    assert_eq!(reach["nested"], nested("refused"));
}

#[test]
fn a_nested_import_that_the_component_serves_itself_adds_no_reach() {
    let guest = nesting("(instance $http)");
    let reach = inspect(&guest, &["--json"]).exits(0).json();
    assert_eq!((&reach["imports"], &reach["nested"]), (&json!([]), &nested("inert")));
    guest.answers("ran");
}

#[test]
fn a_component_that_no_limit_bounds_fails() {
    let guest = Guest::component(
        "(type $thing (resource (rep i32))) (core func (canon resource.new $thing))",
    );
    inspect(&guest, &[]).exits(1).says("the component: it makes resources of its own");
}

#[test]
fn the_guest_is_never_run() {
    let guest = Guest::module(&format!(
        r#"{PROPOSE} (func $main (call $propose (text "refund") (text {REFUND:?}) (i32.const 0)))"#
    ));
    let shop = guest.shop();
    let traces = || (shop.state(), shop.rows("SELECT count(*) FROM proviso_ledger"));
    let before = traces();
    for args in [&["inspect"][..], &["inspect", "agent.wasm"]] {
        shop.cli(args).exits(0).says("propose     proviso:agent/gate@0.1.0");
    }
    assert_eq!(traces(), before);
    shop.cli(&["run"]).exits(0).says("1 applied");

    // Not even its start function.
    let guest = Guest::module("(func $main unreachable) (start $main)");
    inspect(&guest, &[]).exits(0);
    guest.ends("trap", "wasm trap: wasm `unreachable` instruction executed");
}
