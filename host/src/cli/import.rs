//! `proviso import`.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::Subcommand;
use proviso_gate::services::{Pins, Services};
use proviso_policy::value::{Address, Child, Place, Service, Setting, Tls};
use serde_json::json;

use super::Finished;
use super::output::{GOOD, Output, PLAIN, counted};
use crate::author::draft;
use crate::project::Source;

/// A server may have to be downloaded first.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Subcommand)]
pub(super) enum Import {
    /// From the tools of an MCP server. Each becomes an action that is held for approval
    Mcp {
        /// The server's address, for streamable HTTP
        #[arg(required_unless_present = "command", conflicts_with = "command")]
        url: Option<String>,
        /// What to call the service
        #[arg(long, default_value = "tools")]
        name: String,
        /// A variable to hand on to the server, beside PATH and HOME
        #[arg(long, value_name = "NAME", conflicts_with = "url")]
        env: Vec<String>,
        /// The variable that has a token for the address
        #[arg(long, value_name = "NAME", requires = "url")]
        bearer: Option<String>,
        /// The command that starts the server
        #[arg(last = true)]
        command: Vec<String>,
    },
}

pub(super) async fn import(
    source: Source,
    Import::Mcp { url, name, env, bearer, command }: Import,
    output: Output,
) -> Finished {
    let (path, name) = (source.manifest_file(), draft::identifier(&name));
    anyhow::ensure!(!path.exists(), "{} exists: name a new file with --manifest", path.display());
    let secret = |name: String, prefix: &str| Setting::Env { name, prefix: prefix.to_owned() };
    let place = match url {
        Some(url) => {
            let headers = Vec::from_iter(
                bearer.map(|name| ("Authorization".to_owned(), secret(name, "Bearer "))),
            );
            Place::Mcp(Address {
                takes_query: false,
                url: Setting::Literal(url),
                headers,
                oauth2: None,
                tls: Tls::default(),
            })
        }
        None => {
            let env = env.into_iter().map(|name| (name.clone(), secret(name, ""))).collect();
            Place::Child(Child {
                command,
                env,
                inherit: vec!["PATH".to_owned(), "HOME".to_owned()],
            })
        }
    };
    let service = Service { folder: path.with_file_name(""), ..Service::new(place, PATIENCE) };
    let mut services = Services::default();
    services.add(&name.as_str().into(), &service, Pins::new());
    let tools = services.tools(&name, None).await.map_err(|why| anyhow!(why))?;

    let text = draft::manifest(&name, &service.place, &tools);
    let written =
        std::fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    output.object(&json!({"ok": true, "manifest": path, "tools": Vec::from_iter(tools.iter().map(|tool| &tool.name))}));
    let count = counted(tools.len(), "action", "actions");
    output.line(&[
        (GOOD, "ok"),
        (PLAIN, &format!(": wrote {}, with {count} held for approval", path.display())),
    ]);
    Ok(true)
}
