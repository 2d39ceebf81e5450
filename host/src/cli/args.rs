//! The commands and their flags.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use jiff::Timestamp;

use crate::gate::Outcome;
use crate::host::{Request, Source};
use crate::ledger::Anchor;
use crate::value::time;

/// Runs untrusted agents in a sandbox. The agent proposes; the gate disposes.
#[derive(Parser)]
#[command(name = "proviso", version, after_help = EXIT_STATUS)]
pub(super) struct Cli {
    /// The manifest, or the folder that has it [default: proviso.toml]
    #[arg(short, long, global = true, value_name = "FILE")]
    pub manifest: Option<PathBuf>,

    /// Use this database instead of the manifest's, as in sqlite:shop.db
    #[arg(long, global = true, value_name = "URL")]
    database: Option<String>,

    /// Print one JSON object
    #[arg(long, global = true)]
    pub json: bool,

    #[command(subcommand)]
    pub command: Command,
}

const EXIT_STATUS: &str = "Exit status: 0 done, also when the gate said no; 1 the agent, a test or a \
                           verification failed; 2 bad usage, manifest or input.";

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run the agent once
    Run(Run),
    /// Put a file of proposals through the gate
    Apply(Apply),
    /// Check the manifest against the database, and the agent against the allowlist
    Check(WithAgent),
    /// See what a query would tell the agent
    Query(Read),
    /// See the verdicts of a report
    Report(Read),
    /// Show what an agent can reach, and at worst spend, without running it
    Inspect(Inspect),
    /// Run policy cases, each on a scratch database
    Test(Test),
    /// List the latest runs
    Log(Log),
    /// Show all that one run did
    Show(Show),
    /// Check the ledger's hashes
    Verify(Verify),
}

impl Cli {
    pub fn source(&self) -> Source {
        let agent = match &self.command {
            Command::Run(Run { agent, .. })
            | Command::Check(agent)
            | Command::Test(Test { agent, .. }) => agent.agent.clone(),
            Command::Inspect(inspect) => inspect.component.clone(),
            _ => None,
        };
        Source {
            manifest: self.manifest.clone().unwrap_or_else(|| "proviso.toml".into()),
            database: self.database.clone(),
            agent,
        }
    }
}

#[derive(Args)]
pub(super) struct WithAgent {
    /// Use this component instead of the manifest's
    #[arg(long, value_name = "FILE")]
    agent: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct ForCaller {
    /// A field of the manifest's [caller]; repeat it for each
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    caller: Vec<(String, String)>,

    /// Take this for the present time, as in 2025-01-31T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = timestamp)]
    now: Option<Timestamp>,
}

impl ForCaller {
    pub fn request(&self, input: String) -> Request {
        let mut request = self
            .caller
            .iter()
            .fold(Request::new(input), |request, (key, value)| request.caller(key, value));
        request.now = self.now.map(Ok);
        request
    }
}

#[derive(Args)]
pub(super) struct Gating {
    #[command(flatten)]
    pub caller: ForCaller,

    /// Exit with 1 if a proposal has one of these outcomes, as in rejected,failed
    #[arg(long, value_name = "OUTCOME", value_delimiter = ',', value_parser = outcome)]
    pub fail_on: Vec<Outcome>,
}

#[derive(Args)]
pub(super) struct Run {
    /// The text for the agent, or - to read it from standard input
    pub input: Option<String>,

    #[command(flatten)]
    agent: WithAgent,

    #[command(flatten)]
    pub gating: Gating,
}

#[derive(Args)]
pub(super) struct Apply {
    /// JSON Lines of {"action", "args"}, or - for standard input
    pub file: PathBuf,

    #[command(flatten)]
    pub gating: Gating,
}

#[derive(Args)]
pub(super) struct Read {
    /// Its name in the manifest
    pub name: String,

    /// Its args, as one JSON object
    #[arg(conflicts_with = "arg")]
    pub args: Option<String>,

    /// One of its args; repeat it for each
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub arg: Vec<(String, String)>,

    #[command(flatten)]
    pub caller: ForCaller,
}

#[derive(Args)]
pub(super) struct Inspect {
    /// A component. Alone, only its imports are shown; with -m, it stands in for the manifest's
    #[arg(value_name = "FILE.wasm")]
    pub component: Option<PathBuf>,

    /// Write the reach to the manifest's .lock file
    #[arg(long, conflicts_with = "locked")]
    pub lock: bool,

    /// Exit with 1 if the reach is wider than the .lock file's, or a check is dropped or altered
    #[arg(long)]
    pub locked: bool,

    /// Print a Mermaid flowchart
    #[arg(long, conflicts_with_all = ["lock", "locked", "json"])]
    pub mermaid: bool,
}

#[derive(Args)]
pub(super) struct Test {
    /// JSON Lines of cases [default: cases.jsonl beside the manifest]
    pub cases: Option<PathBuf>,

    #[command(flatten)]
    agent: WithAgent,
}

#[derive(Args)]
pub(super) struct Log {
    /// How many runs to list
    #[arg(short = 'n', long, default_value_t = 20)]
    pub limit: u32,

    /// List only runs older than this one
    #[arg(long, value_name = "RUN")]
    pub before: Option<String>,
}

#[derive(Args)]
pub(super) struct Show {
    /// A run's id, or `last`
    pub run: String,
}

#[derive(Args)]
pub(super) struct Verify {
    /// An anchor that an earlier `verify` printed, and that was kept outside the database
    #[arg(long, value_name = "NUMBER:HASH")]
    pub anchor: Option<Anchor>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or("expected KEY=VALUE")
}

fn timestamp(text: &str) -> Result<Timestamp, &'static str> {
    time::timestamp(text).ok_or("expected a timestamp such as 2025-01-31T09:00:00Z")
}

fn outcome(text: &str) -> serde_json::Result<Outcome> {
    serde_json::from_value(text.into())
}
