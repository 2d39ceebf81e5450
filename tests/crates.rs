//! What each crate is built on. Code cannot call what its crate does not depend on, so these are
//! the proofs that deciding does no I/O and that a guest has no road to a database.

use std::collections::BTreeSet;
use std::process::Command;

use crate::support::{Ran, root};

const RUNTIMES: &[&str] = &["tokio", "mio", "async-std", "smol"];
const DATABASES: &[&str] =
    &["rusqlite", "libsqlite3-sys", "tokio-postgres", "postgres-protocol", "proviso-store"];
const HTTP: &[&str] = &["reqwest", "hyper", "http", "ureq", "wasmtime-wasi-http"];
const WASM: &[&str] = &["wasmtime", "wasmparser", "proviso-sandbox"];

/// Those of `unwanted` that `package` depends on, however indirectly and with any feature.
fn found(package: &str, unwanted: &[&[&'static str]]) -> Vec<&'static str> {
    let mut tree = Command::new(env!("CARGO"));
    tree.args(["tree", "--frozen", "--all-features", "--edges", "normal", "--prefix", "none"]);
    let tree = Ran::of(tree.args(["--package", package]).current_dir(root())).exits(0).out;
    let names: BTreeSet<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    unwanted.concat().into_iter().filter(|name| names.contains(name)).collect()
}

#[test]
fn the_policy_has_no_runtime_database_http_or_wasm() {
    assert_eq!(found("proviso-policy", &[RUNTIMES, DATABASES, HTTP, WASM]), [""; 0]);
}

#[test]
fn the_sandbox_has_no_database_http_or_gate() {
    assert_eq!(found("proviso-sandbox", &[DATABASES, HTTP, &["proviso-gate"]]), [""; 0]);
}

#[test]
fn the_store_has_no_http_or_wasm() {
    assert_eq!(found("proviso-store", &[HTTP, WASM]), [""; 0]);
}

/// Otherwise a renamed dependency would pass the tests above.
#[test]
fn the_host_has_each_kind() {
    assert_eq!(found("proviso", &[DATABASES]), DATABASES);
    assert_eq!(found("proviso", &[WASM]), WASM);
    assert_eq!(found("proviso", &[RUNTIMES, HTTP]), ["tokio", "mio", "reqwest", "hyper", "http"]);
}
