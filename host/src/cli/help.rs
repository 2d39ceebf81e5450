//! The first page of `--help`, which lists the commands by job. Clap would list them as one.

use std::fmt::Write;

use clap::{Command, CommandFactory};

use super::args::Cli;

const JOBS: [(&str, &[&str]); 7] = [
    ("Make an agent", &["init", "import", "types", "build"]),
    ("Check a policy", &["check", "query", "report", "test", "inspect", "backtest"]),
    ("Run", &["run", "apply"]),
    ("Decide what waits", &["holds", "approve", "deny", "confirm", "decline", "outbox"]),
    ("Audit", &["log", "show", "verify", "replay"]),
    ("Operate", &["serve", "token", "pause", "resume", "deploy", "rollback", "erase", "prune"]),
    ("Set up your tools", &["schema", "completions"]),
];

pub(super) fn command() -> Command {
    let (command, mut jobs) = (Cli::command(), String::new());
    let styles = command.get_styles();
    let (heading, literal) = (styles.get_header(), styles.get_literal());
    for (job, names) in JOBS {
        let _ = writeln!(jobs, "{heading}{job}:{heading:#}");
        for found in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let about = found.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(jobs, "  {literal}{:<13}{literal:#}{about}", found.get_name());
        }
        jobs.push('\n');
    }
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{jobs}{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    );
    command.help_template(template)
}

#[test]
fn every_command_has_a_job() {
    for found in Cli::command().get_subcommands() {
        assert!(JOBS.iter().any(|(_, names)| names.contains(&found.get_name())), "{found}");
    }
}
