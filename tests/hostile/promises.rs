//! docs/security.md rests each promise on tests. They have to exist.

use std::collections::BTreeSet;
use std::process::Command;

use regex::Regex;

use crate::support::{Ran, root};

#[test]
fn every_promise_names_tests_that_exist() {
    let listed = Ran::of(Command::new(std::env::current_exe().unwrap()).arg("--list")).exits(0).out;
    let tests: BTreeSet<_> =
        listed.lines().filter_map(|line| line.strip_suffix(": test")).collect();
    let page = std::fs::read_to_string(root().join("docs/security.md")).unwrap();

    let cited = Regex::new(r"\b\w+(::\w+)+").unwrap();
    let missing: Vec<_> = cited
        .find_iter(&page)
        .map(|name| name.as_str())
        .filter(|name| !tests.contains(name))
        .collect();
    assert_eq!(missing, [""; 0]);

    let rows =
        |promised: &str| page.lines().filter(|row| row.contains(promised)).collect::<Vec<_>>();
    let promises = rows("| yes |");
    assert!(!promises.is_empty());
    for promise in promises {
        assert!(cited.is_match(promise), "no test for {promise}");
    }
}
