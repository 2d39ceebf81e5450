//! The commands and their flags.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use jiff::Timestamp;
use proviso_store::ledger::{Anchor, Filter};

use super::values::{outcome, pair, past, timestamp};
use crate::Request;
use crate::operate::Operator;
use crate::project::Source;
use crate::{Approver, Outcome};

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
    /// Make a project that runs
    Init(super::author::Init),
    /// Build the agent's component from its source
    Build(super::author::Build),
    /// Write typed functions for the manifest's queries, reports and actions
    Types(super::author::Code),
    /// Write a draft manifest for a system that you have
    #[command(subcommand)]
    Import(super::import::Import),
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
    /// Print the JSON Schema of the manifest, for editors
    Schema,
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// List the proposals that wait for a person
    Holds(Holds),
    /// Check a held proposal again, and apply it
    Approve(Decide),
    /// Reject a held proposal
    Deny(Decide),
    /// Pass on the caller's yes to a proposal that waits for them
    Confirm(Answer),
    /// Pass on the caller's no, which rejects it
    Decline(Answer),
    /// List, deliver or resolve the HTTP effects that are not yet settled
    #[command(args_conflicts_with_subcommands = true)]
    Outbox {
        #[command(subcommand)]
        command: Option<Outbox>,

        #[command(flatten)]
        filter: Filters,
    },
    /// List the latest runs
    Log(Log),
    /// Show all that one run did
    Show(Show),
    /// Check the ledger's hashes
    Verify(Verify),
    /// Run a past run again on its recorded answers, and compare
    Replay(Replay),
    /// See which past decisions this manifest would change
    Backtest(super::backtest::Backtest),
    /// Stop the agent's runs, approvals and requests, on every node
    Pause(By),
    /// Let a paused agent go on
    Resume(By),
    /// Make a component the agent's on every node, if it is within the lock file
    Deploy(super::operate::Deploy),
    /// Go back to the component before the last `deploy`
    Rollback(By),
    /// Remove all of a caller's runs, or one run
    Erase(super::operate::Erase),
    /// Remove old runs
    Prune(super::operate::Prune),
    /// Serve the HTTP API and the console
    #[cfg(feature = "server")]
    Serve(Box<super::serve::Serve>),
    /// Create, list or revoke the tokens that `serve` accepts
    #[cfg(feature = "server")]
    #[command(subcommand)]
    Token(super::token::Command),
}

impl Cli {
    pub fn source(&self) -> Source {
        let agent = match &self.command {
            Command::Run(Run { agent, .. })
            | Command::Check(agent)
            | Command::Replay(Replay { agent, .. })
            | Command::Test(Test { agent, .. }) => agent.agent.clone(),
            Command::Inspect(inspect) => inspect.component.clone(),
            _ => None,
        };
        Source {
            manifest: self.manifest.clone().unwrap_or_else(|| "proviso.toml".into()),
            database: self.database.clone(),
            agent,
            progress: Some(super::progress::migrating),
            dry_run: false,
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

    #[command(flatten)]
    at: At,
}

#[derive(Args)]
pub(super) struct At {
    /// Take this for the present time, as in 2025-01-31T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = timestamp)]
    pub now: Option<Timestamp>,
}

impl ForCaller {
    pub fn request(&self, input: String) -> Request {
        let mut request = self
            .caller
            .iter()
            .fold(Request::new(input), |request, (key, value)| request.caller(key, value));
        request.now = self.at.now.map(Ok);
        request
    }
}

#[derive(Args)]
pub(super) struct Gating {
    #[command(flatten)]
    pub caller: ForCaller,

    /// Makes this safe to repeat: the same key gives the first result
    #[arg(long, conflicts_with = "dry_run")]
    pub key: Option<String>,

    /// Decide, and write nothing
    #[arg(long)]
    pub dry_run: bool,

    #[command(flatten)]
    pub fail_on: FailOn,
}

#[derive(Args)]
pub(super) struct FailOn {
    /// Exit with 1 if a proposal has one of these outcomes, as in rejected,failed. `none` is for no proposals at all
    #[arg(long, value_name = "OUTCOME", value_delimiter = ',', value_parser = failure)]
    fail_on: Vec<Failure>,
}

#[derive(Clone, Copy)]
enum Failure {
    NoProposals,
    Any(Outcome),
}

fn failure(text: &str) -> Result<Failure, String> {
    match text {
        "none" => Ok(Failure::NoProposals),
        _ => outcome(text)
            .map(Failure::Any)
            .map_err(|why| format!("{why}; or `none`, for no proposals")),
    }
}

impl FailOn {
    pub fn allows(&self, proposals: &[crate::Proposal]) -> bool {
        !self.fail_on.iter().any(|failure| match failure {
            Failure::NoProposals => proposals.is_empty(),
            Failure::Any(outcome) => proposals.iter().any(|proposal| proposal.outcome == *outcome),
        })
    }
}

#[derive(Args)]
pub(super) struct Decide {
    /// The proposal's id
    pub id: String,

    #[command(flatten)]
    by: By,

    /// A group that they belong to, for an action's `approver_group`; repeat it for each
    #[arg(long, value_name = "NAME")]
    group: Vec<String>,

    #[command(flatten)]
    at: At,

    #[command(flatten)]
    pub fail_on: FailOn,
}

impl Decide {
    pub fn approver(&self) -> Approver {
        let Operator { name, note } = self.by.operator();
        self.group.iter().fold(Approver::with(name, note, self.at.now), Approver::group)
    }
}

#[derive(Args)]
pub(super) struct By {
    /// Who does it, for the ledger [default: the user who is logged in]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,

    /// A note for the ledger
    #[arg(long)]
    note: Option<String>,
}

impl By {
    pub fn operator(&self) -> Operator {
        let logged_in = || {
            ["USER", "LOGNAME", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok())
        };
        let name =
            self.by.clone().or_else(logged_in).unwrap_or_else(|| "the command line".to_owned());
        Operator { name, note: self.note.clone() }
    }
}

#[derive(Args)]
pub(super) struct Holds {
    #[command(flatten)]
    pub at: At,

    #[command(flatten)]
    pub filter: Filters,
}

#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub(super) struct Filters {
    /// Only for a caller with this field; repeat it for each
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    caller: Vec<(String, String)>,

    /// Only with a proposal of this action
    #[arg(long, value_name = "NAME")]
    action: Option<String>,

    /// Only with a proposal that now has this outcome
    #[arg(long, value_parser = outcome)]
    outcome: Option<Outcome>,

    /// Only with a proposal that has this arg; repeat it for each
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    arg: Vec<(String, String)>,

    /// Only of runs from this time on: a timestamp, a date, or an age such as 7d
    #[arg(long, value_name = "TIME", value_parser = past)]
    since: Option<Timestamp>,

    /// Only of runs before this time
    #[arg(long, value_name = "TIME", value_parser = past)]
    until: Option<Timestamp>,
}

impl From<Filters> for Filter {
    fn from(Filters { caller, action, outcome, arg, since, until }: Filters) -> Self {
        Self { caller, action, outcome, args: arg, since, before: until, operations: false }
    }
}

#[derive(Args)]
pub(super) struct Answer {
    /// The proposal's id
    pub id: String,

    #[command(flatten)]
    pub caller: ForCaller,

    #[command(flatten)]
    pub fail_on: FailOn,
}

#[derive(Subcommand)]
pub(super) enum Outbox {
    /// List them (the default)
    List(Filters),
    /// Send what is queued, and find out what a crashed sender left in doubt
    Deliver(FailOn),
    /// Settle one by what the service's own records say
    Resolve(Resolve),
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("finding").required(true))]
pub(super) struct Resolve {
    #[command(flatten)]
    pub decide: Decide,

    /// It happened: run `on_success`
    #[arg(long, group = "finding")]
    pub applied: bool,

    /// It did not happen: run `on_failure`, and free its budget
    #[arg(long, group = "finding")]
    failed: bool,

    /// The body of the service's answer, for `response.body`
    #[arg(long, value_name = "JSON")]
    pub response: Option<String>,
}

#[derive(Args)]
pub(super) struct Replay {
    /// A run's id, or `last`
    pub run: String,

    #[command(flatten)]
    agent: WithAgent,
}

#[derive(Args)]
pub(super) struct Run {
    /// The text for the agent, or - to read it from standard input
    pub input: Option<String>,

    #[command(flatten)]
    agent: WithAgent,

    /// Go on with this caller's conversation of this name
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,

    /// Do a dry run, and write what would pass to this file, for `apply`
    #[arg(long, value_name = "FILE", conflicts_with = "key")]
    pub stage: Option<PathBuf>,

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

    /// Whose secrets to ask an MCP server for its tools with, if they go by a field of the caller
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub caller: Vec<(String, String)>,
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

    /// List only pauses, uploads, erasures and the like
    #[arg(long)]
    pub operations: bool,

    #[command(flatten)]
    pub filter: Filters,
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
    /// Fail if all that the anchor vouched for has been pruned
    #[arg(long, requires = "anchor")]
    pub strict: bool,
}
