//! `token`.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use serde_json::json;

use super::Finished;
use super::output::{self, BOLD, DIM, Output, PLAIN};
use crate::operate::Controls;
use crate::project::Source;
use crate::server::tokens::{self, Role, Token};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make a token and print it. Only its hash is kept
    Create {
        /// The person or program that will hold it, as the ledger is to name them
        name: String,

        /// What it may do; repeat it for each role
        #[arg(long, required = true, value_delimiter = ',')]
        role: Vec<Role>,

        /// An agent that it is good for; repeat it for each [default: the manifest's]
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        agent: Vec<String>,

        /// A group that its holder belongs to, for an action's `approver_group`; repeat it for each
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        group: Vec<String>,

        /// How long it is good for, as in 12h or 90d [default: until it is revoked]
        #[arg(long, value_name = "LENGTH", value_parser = super::values::length)]
        expires: Option<Duration>,
    },
    /// List the tokens
    List,
    /// End one token by its id, or all of a holder's by name
    Revoke {
        #[arg(value_name = "ID|NAME")]
        which: String,
    },
}

pub(super) async fn token(source: Source, command: Command, output: Output) -> Finished {
    // The rules are not checked: a mistake in them must not stand in the way of a revocation.
    let controls = Controls::open(source).await?;
    let writer = controls.writer()?;
    match command {
        Command::Create { name, role, agent, group, expires } => {
            let agents = if agent.is_empty() { vec![controls.agent().to_owned()] } else { agent };
            let (mut token, secret) = Token::new(name, role, agents).map_err(|why| anyhow!(why))?;
            token.groups.extend(group);
            token.expires = expires.map(|length| token.created.checked_add(length)).transpose()?;
            let mut shown = json!(token);
            shown["token"] = secret.as_str().into();
            let kept = secret.clone();
            writer.write(move |tx| tokens::add(tx, &token, &kept)).await?;
            output.object(&shown);
            output.text(&secret);
            if !output.json {
                output::note("Keep this token now: it cannot be shown again.");
            }
        }
        Command::List => {
            let all = writer.write(|tx| tokens::list(&mut tx.read())).await?;
            output.object(&json!({"tokens": all}));
            all.iter().for_each(|token| line(output, "", token));
            if all.is_empty() {
                output.text("no tokens");
            }
        }
        Command::Revoke { which } => {
            let wanted = which.clone();
            let revoked = writer.write(move |tx| tokens::revoke(tx, &wanted)).await?;
            ensure!(
                !revoked.is_empty(),
                "there is no token `{which}`: `proviso token list` lists them"
            );
            output.object(&json!({"revoked": revoked}));
            revoked.iter().for_each(|token| line(output, "revoked ", token));
        }
    }
    Ok(true)
}

fn line(output: Output, prefix: &str, token: &Token) {
    let roles: Vec<_> = token.roles.iter().map(Role::to_string).collect();
    let agents: Vec<_> = token.agents.iter().map(String::as_str).collect();
    output.line(&[
        (PLAIN, &format!("{prefix}{}  ", token.id)),
        (BOLD, &token.name),
        (PLAIN, &format!("  {} for {}", roles.join(","), agents.join(","))),
        (DIM, &format!("  created {:.0}", token.created)),
        (DIM, &token.expires.map(|at| format!("  expires {at:.0}")).unwrap_or_default()),
        (DIM, &String::from_iter(token.groups.iter().map(|group| format!("  in {group}")))),
    ]);
}
