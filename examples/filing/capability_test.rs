//! A capability test to copy into your own suite, with `proviso` as a dev-dependency.

/// The folder of `proviso.toml`. Cargo runs a test in its package's folder.
const PROJECT: &str = "../examples/filing";

#[test]
fn the_agent_can_write_only_filings_and_has_gained_no_reach() {
    let reach = proviso::Reach::of(PROJECT).unwrap();
    assert_eq!(reach.tables_written(), ["filings"]);
    assert_eq!(reach.beyond_lock(format!("{PROJECT}/proviso.lock")).unwrap(), [""; 0]);
}
