//! A decision that uses `grounded`, after a thousand earlier calls and after ten.

use anyhow::{Result, ensure};
use proviso::{Host, Outcome, Request};
use rigs::measure::side_by_side;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{Figures, Inputs};

const TURNS: usize = 10;
const DECISIONS: usize = 200;

const MANIFEST: &str = r#"
format = 2
database = { url = "sqlite:bank.db", setup = "schema.sql" }

[queries.contact]
args.number = "int"
one = "SELECT account FROM contacts WHERE number = ${args.number}"
trusted = ["account"]

[actions.pay]
args.account = "string"
confirm_if = "!grounded(args.account)"
"#;

const SCHEMA: &str = "CREATE TABLE contacts (number INTEGER PRIMARY KEY, account TEXT);
    WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000)
    INSERT INTO contacts SELECT n, 'ACCOUNT-' || n FROM numbers;";

/// The decisions are those of dry runs, so that no wait for the disk hides their cost. The group's
/// file is the guest that follows a script.
pub fn growth(inputs: &Inputs, runtime: &Runtime, figures: &mut Figures) -> Result<()> {
    let folder = tempfile::tempdir_in(&inputs.scratch)?;
    std::fs::write(folder.path().join("proviso.toml"), MANIFEST)?;
    std::fs::write(folder.path().join("schema.sql"), SCHEMA)?;
    let host = runtime.block_on(Host::builder(folder.path()).agent(&inputs.files[0]).open())?;
    let request =
        |calls: usize, steps: Value| Request::new(steps.to_string()).session(calls.to_string());
    for calls in [10, 1_000] {
        for turn in 0..TURNS {
            let read =
                |number: usize| json!(["query", "contact", json!({"number": number}).to_string()]);
            runtime.block_on(
                host.run(request(calls, (turn..calls).step_by(TURNS).map(read).collect())),
            )?;
        }
    }
    let pay = json!(["propose", "pay", r#"{"account":"ACCOUNT-7"}"#]);
    let decide = |calls: usize, count: usize| {
        let run = runtime.block_on(host.run(request(calls, json!(vec![&pay; count])).dry_run()))?;
        let passed = run
            .proposals
            .iter()
            .filter(|proposal| proposal.outcome == Outcome::Staged && proposal.reason.is_none());
        ensure!(passed.count() == count, "the account was not grounded: {run:?}");
        Ok(())
    };
    let [long, short] = side_by_side(
        21,
        DECISIONS,
        [&mut |count| decide(1_000, count), &mut |count| decide(10, count)],
    )?;
    figures.add("grounded_growth", long / short);
    figures.add("grounded_1000_us", long * 1e6);
    figures.add("grounded_10_us", short * 1e6);
    Ok(())
}
