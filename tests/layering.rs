//! Which module may use which. docs/architecture.md says why.

use std::path::Path;

use regex::Regex;

use crate::support::root;

const MAY_USE: &[(&str, &[&str])] = &[
    ("value", &[]),
    ("expr", &["value"]),
    ("policy", &["expr", "value"]),
    ("store", &["value"]),
    ("ledger", &["store", "value"]),
    ("sandbox", &["value"]),
    ("outbox", &["store", "value"]),
    ("http", &["value"]),
    ("model", &["http", "policy", "value"]),
    ("gate", &["policy", "store", "ledger", "outbox", "http", "value"]),
    ("inspect", &["policy", "sandbox", "value"]),
    (
        "host",
        &[
            "model", "http", "outbox", "inspect", "sandbox", "gate", "policy", "store", "ledger",
            "value",
        ],
    ),
    ("author", &["policy", "sandbox", "value"]),
    ("server", &["host", "inspect", "gate", "policy", "store", "ledger", "value"]),
    (
        "cli",
        &[
            "server", "author", "host", "inspect", "sandbox", "gate", "policy", "store", "ledger",
            "value",
        ],
    ),
];

/// The source of a module, without its tests.
fn source(path: &Path) -> String {
    if path.is_dir() {
        return path.read_dir().unwrap().map(|entry| source(&entry.unwrap().path())).collect();
    }
    let text = if path.ends_with("tests.rs") || path.ends_with("properties.rs") {
        String::new()
    } else {
        std::fs::read_to_string(path).unwrap()
    };
    text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned()
}

#[track_caller]
fn assert_absent(module: &str, pattern: &str) {
    let text = source(&root().join("host/src").join(module));
    assert_eq!(
        Regex::new(pattern).unwrap().find(&text).map(|found| found.as_str()),
        None,
        "in {module}"
    );
}

#[test]
fn modules_use_only_those_below_them() {
    let used = Regex::new(r"\bcrate::(\w+|\{)").unwrap();
    for folder in root()
        .join("host/src")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
    {
        let (module, allowed) = MAY_USE
            .iter()
            .find(|(name, _)| folder.ends_with(name))
            .expect("every module is listed");
        for found in used.captures_iter(&source(&folder)) {
            assert!(
                &found[1] == *module || allowed.contains(&&found[1]),
                "{module} uses {}",
                &found[0]
            );
        }
    }
}

#[test]
fn deciding_does_no_io() {
    for module in ["value", "expr", "policy"] {
        assert_absent(
            module,
            r"std::(fs|io|net|env|process|thread)|tokio|rusqlite|reqwest|\basync fn",
        );
    }
    for module in ["expr", "policy"] {
        assert_absent(module, r"\bnow\(\)");
    }
}

#[test]
fn the_sandbox_is_handed_nothing_that_can_write() {
    assert_absent("sandbox", r"rusqlite|reqwest|std::net|WasiCtx|(filesystem|sockets)::");
    assert_absent("host/grants.rs", r"\b(Writer|Gate|Journal)\b");
    assert_absent("host/reads.rs", r"\b(Writer|Gate|Journal)\b");
}
