//! The command line. docs/cli.md is its manual.

mod args;
mod author;
mod backtest;
mod check;
mod help;
mod import;
mod inspect;
mod ledger;
mod operate;
mod output;
mod progress;
mod read;
mod run;
#[cfg(feature = "server")]
mod serve;
#[cfg(feature = "server")]
mod token;
mod trace;
pub(crate) mod values;
mod waiting;

use std::process::ExitCode;

use clap::FromArgMatches;
use serde_json::json;

use self::args::{Cli, Command};
use self::output::Output;
use crate::author::stale;
use crate::{Error, ErrorKind};

/// Whether the agent, the tests or the verification went well. An error is bad usage or input.
type Finished = anyhow::Result<bool>;

/// Runs the command line, and gives the exit status.
pub fn main() -> ExitCode {
    crate::isolate_compiler();
    let cli = help::command()
        .try_get_matches()
        .and_then(|matches| Cli::from_arg_matches(&matches))
        .unwrap_or_else(|error| {
            let json = error.use_stderr() && std::env::args_os().any(|arg| arg == "--json");
            let message = error.render().to_string();
            let message = message.trim_start_matches("error: ").trim_end();
            Output { json }.object(
                &json!({"error": {"kind": ErrorKind::Input, "message": message, "problems": []}}),
            );
            error.exit()
        });
    let output = Output { json: cli.json };
    proviso_sandbox::while_compiling(progress::Progress::compiling);
    // One run at a time needs one thread, and starts sooner on it.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(dispatch(cli, output))) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            report(&error, output);
            ExitCode::from(2)
        }
    }
}

async fn dispatch(cli: Cli, output: Output) -> Finished {
    let source = cli.source();
    match cli.command {
        Command::Run(_) | Command::Check(_) => {
            author::warn_if_stale(&source, &[stale::component, stale::database]).await
        }
        Command::Test(_) => author::warn_if_stale(&source, &[stale::component]).await,
        Command::Apply(_) | Command::Query(_) | Command::Report(_) | Command::Types(_) => {
            author::warn_if_stale(&source, &[stale::database]).await
        }
        _ => {}
    }
    match cli.command {
        Command::Init(args) => author::init(args, output).await,
        Command::Build(args) => author::build(source, args, output).await,
        Command::Types(args) => author::types(source, args, output).await,
        Command::Schema => author::schema(),
        Command::Completions { shell } => author::completions(shell, output),
        Command::Run(args) => run::run(source, args, output).await,
        Command::Apply(args) => run::apply(source, args, output).await,
        Command::Check(_) => check::check(source, output).await,
        Command::Query(args) => read::query(source, args, output).await,
        Command::Report(args) => read::report(source, args, output).await,
        Command::Inspect(args) => {
            inspect::inspect(source, cli.manifest.is_some(), &args, output).await
        }
        Command::Import(args) => import::import(source, args, output).await,
        Command::Test(args) => check::test(source, args, output).await,
        Command::Holds(args) => waiting::holds(source, args, output).await,
        Command::Approve(args) => waiting::decide(source, args, true, output).await,
        Command::Deny(args) => waiting::decide(source, args, false, output).await,
        Command::Confirm(args) => waiting::answer(source, args, true, output).await,
        Command::Decline(args) => waiting::answer(source, args, false, output).await,
        Command::Outbox { command, filter } => {
            waiting::outbox(source, command.unwrap_or(args::Outbox::List(filter)), output).await
        }
        Command::Backtest(args) => backtest::backtest(source, args, output).await,
        Command::Pause(by) => operate::set_paused(source, true, by, output).await,
        Command::Resume(by) => operate::set_paused(source, false, by, output).await,
        Command::Deploy(args) => operate::deploy(source, args, output).await,
        Command::Rollback(by) => operate::rollback(source, by, output).await,
        Command::Erase(args) => operate::erase(source, args, output).await,
        Command::Prune(args) => operate::prune(source, args, output).await,
        Command::Replay(args) => ledger::replay(source, args, output).await,
        Command::Log(args) => ledger::log(source, args, output).await,
        Command::Show(args) => ledger::show(source, args, output).await,
        Command::Verify(args) => ledger::verify(source, args, output).await,
        #[cfg(feature = "server")]
        Command::Serve(args) => serve::serve(source, cli.manifest.is_some(), *args, output).await,
        #[cfg(feature = "server")]
        Command::Token(command) => token::token(source, command, output).await,
    }
}

fn report(error: &anyhow::Error, output: Output) {
    let message = format!("{error:#}");
    if output.json {
        let ours = error.downcast_ref::<Error>();
        let kind = ours.map_or(ErrorKind::Input, Error::kind);
        let problems: Vec<_> =
            ours.iter().flat_map(|error| &error.diagnostics).map(|found| found.to_json()).collect();
        output.object(&json!({"error": {"kind": kind, "message": message, "problems": problems}}));
    }
    output::note(&format!("error: {message}"));
}
