//! The manifest's JSON Schema, against the loader and the examples.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use serde_json::Value;

use super::desk::Desk;
use crate::support::{Project, Ran, program, root};

/// A table of the manifest with an unknown key at `?`, and where the schema has that table.
const TABLES: &[(&str, &str)] = &[
    ("?", ""),
    ("agent.?", "/properties/agent"),
    ("limits.?", "/properties/limits"),
    ("notify.?", "/properties/notify"),
    ("model.?", "/properties/model"),
    ("services.a.?", "/properties/services/additionalProperties"),
    ("reviewers.a.?", "/properties/reviewers/additionalProperties"),
    ("caller.a.?", "/definitions/arg/anyOf/1"),
    ("queries.a.?", "/definitions/query"),
    ("reports.a.?", "/definitions/report"),
    ("actions.a.?", "/definitions/action"),
    ("actions.a.once_per.?", "/definitions/action/properties/once_per/anyOf/1"),
    ("facts.a.?", "/definitions/fact"),
    ("checks.a.?", "/definitions/check"),
    ("budgets.a.?", "/definitions/budget"),
    ("effects.a.?", "/definitions/effect"),
    ("services.a = { url = 'http://localhost', headers.a.? }", "/definitions/secret/anyOf/1"),
    ("services.a.mcp.?", "/properties/services/additionalProperties/properties/mcp"),
    (
        "services.a = { url = 'http://localhost', oauth2.? }",
        "/properties/services/additionalProperties/properties/oauth2",
    ),
    (
        "services.a = { url = 'http://localhost', tls.? }",
        "/properties/services/additionalProperties/properties/tls",
    ),
    ("queries.a = { one = 'SELECT 1 AS n', types.n.? }", "/definitions/column/anyOf/1"),
];

#[test]
fn the_schema_has_the_keys_that_the_loader_takes() {
    let schema: Value = Desk::new().sh("proviso schema").exits(0).json();
    let listed = Regex::new("expected one of (`.*`)(, …)?").unwrap();
    let assert_same = |project: &Project, pointer: &str| {
        let refusal = project.cli(&["check"]).exits(2).says("unknown key `zzzzzzzz`").err;
        let found = listed.captures(&refusal).unwrap();
        let loader: BTreeSet<_> = found[1].split(", ").map(|key| key.trim_matches('`')).collect();
        let table = schema.pointer(pointer).unwrap();
        let ours = table["properties"].as_object().unwrap().keys().map(String::as_str).collect();
        let agree = if found.get(2).is_some() { loader.is_subset(&ours) } else { loader == ours };
        assert!(agree, "proviso.schema.json#{pointer} has {ours:?}, and the loader {loader:?}");
        assert_eq!(table["additionalProperties"], false);
    };
    for (table, pointer) in TABLES {
        assert_same(&Project::new("", &table.replace('?', "zzzzzzzz = 1")), pointer);
    }
    let project = Project::new("", "");
    project.edit("proviso.toml", "setup =", "zzzzzzzz =");
    assert_same(&project, "/properties/database");
}

/// The manifests, and the files that they include.
fn manifests(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let is_source = |path: &Path| {
        ["Cargo.toml", "agent.py", "agent.ts"].iter().any(|entry| path.join(entry).exists())
    };
    let found = entries.flat_map(|path| match path.is_dir() && !is_source(&path) {
        true => manifests(&path),
        false => vec![path],
    });
    found.filter(|path| path.extension().is_some_and(|ending| ending == "toml")).collect()
}

#[test]
#[ignore = "needs jsonschema: cargo xtask test --all"]
fn every_example_fits_the_schema_and_a_mistake_does_not() {
    let mut desk = Desk::new();
    desk.sh("proviso init .").exits(0);
    let validate = |files: &[PathBuf]| {
        let mut python = Command::new(program("PROVISO_TEST_VENV").join("bin/python"));
        python.arg(root().join("tests/authoring/validate.py"));
        Ran::of(python.arg(desk.path("proviso.schema.json")).args(files))
    };
    let (examples, starter) = (manifests(&root().join("examples")), [desk.path("proviso.toml")]);
    assert!(examples.contains(&root().join("examples/retail/shared/money.toml")));
    validate(&[&examples[..], &starter].concat()).exits(0);

    desk.edit("proviso.toml", "hold_if", "hold_when");
    desk.edit("proviso.toml", "scale = 2", "scale = 'two'");
    desk.edit("proviso.toml", "require = \"order != null\"", "");
    validate(&starter).exits(1).says("hold_when").says("args.amount").says("checks[0]");
}
