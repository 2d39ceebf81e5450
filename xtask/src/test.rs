//! Running the tests.

use anyhow::Result;
use rigs::cluster::Cluster;

use crate::shell::{cargo, run};
use crate::{debian, guests, prebuilt, programs};

/// The modules that test behaviour, and so run on both databases. A test whose name has `sqlite_`
/// is about SQLite itself.
const ON_BOTH: &[&str] = &[
    "awkward_json::",
    "bad_input::",
    "batches::",
    "budgets::",
    "clock::",
    "compatibility::format_2::",
    "compatibility::migration::",
    "compatibility::whole::",
    "crash::",
    "edited_rows::",
    "fleet::",
    "gate::",
    "history::",
    "holds::",
    "keys::",
    "ledger::",
    "migrations::",
    "model::sessions::",
    "neighbours::",
    "races::",
    "records::",
    "refund::",
    "replay::",
    "reviewers::",
    "services::",
    "server::api::",
    "server::access::",
    "server::console::",
];

pub fn test(all: bool, filter: Option<String>) -> Result<()> {
    prebuilt::check()?;
    guests::build()?;
    let test = || {
        let mut test = cargo();
        test.args(["test", "--locked", "--workspace", "--no-fail-fast"]);
        test
    };
    if !all {
        return run(test().args(filter));
    }

    let bin = debian::postgres()?;
    // Tests of durability start clusters of their own.
    let cluster = Cluster::new(&bin, "fsync = off")?;
    cluster.start()?;
    let mut env = programs::install()?;
    env.extend([
        ("PROVISO_TEST_POSTGRES", bin),
        ("PROVISO_TEST_POSTGRES_URL", cluster.url().into()),
    ]);
    run(test().args(&filter).args(["--", "--include-ignored"]).envs(env.clone()))?;

    let modules = ON_BOTH
        .iter()
        .filter(|module| filter.as_ref().is_none_or(|filter| module.contains(filter)));
    let modules: Vec<_> = modules.collect();
    if modules.is_empty() {
        return Ok(());
    }
    eprintln!("The behavioural tests again, on PostgreSQL:");
    let mut again = test();
    again.args(["--test", "e2e", "--", "--skip", "sqlite_"]).args(modules);
    run(again.envs(env).env("PROVISO_TEST_ON_POSTGRES", "1"))
}
