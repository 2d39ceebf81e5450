//! `serve`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use serde_json::json;

use super::Finished;
use super::output::Output;
use crate::project::Source;
use crate::server::oidc::{Mapping, Provider, Terms};
use crate::server::{self, Options};

#[derive(clap::Args)]
pub(super) struct Serve {
    /// The manifests to serve, each with an `[agent] name` of its own, or folders of projects [default: that of -m]
    #[arg(value_name = "MANIFEST")]
    manifests: Vec<PathBuf>,

    /// Where to listen. Port 0 takes a free one
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:8640")]
    listen: SocketAddr,

    /// The largest request body
    #[arg(long, value_name = "BYTES", default_value_t = 2 << 20)]
    max_body: usize,

    /// How long to wait for work in hand, when told to stop
    #[arg(long, value_name = "SECONDS", default_value_t = 90)]
    grace: u32,

    /// Prune each agent's runs once they are this old, as in 90d [default: keep them all]
    #[arg(long, value_name = "LENGTH", value_parser = super::values::length)]
    keep: Option<Duration>,

    #[command(flatten)]
    oidc: Oidc,
}

#[derive(clap::Args)]
#[command(
    next_help_heading = "Signing in by OpenID Connect (the client's secret is in PROVISO_OIDC_SECRET)"
)]
struct Oidc {
    /// The provider
    #[arg(long, value_name = "URL", requires_all = ["oidc_client_id", "oidc_group", "public_url"])]
    oidc_issuer: Option<String>,

    /// This server's id at the provider
    #[arg(long, value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,

    /// What a group may do, as in finance=approve,audit or support=approve@refunds; repeat it for each
    #[arg(long, value_name = "GROUP=ROLES[@AGENTS]", requires = "oidc_issuer")]
    oidc_group: Vec<Mapping>,

    /// The claim of the ID token that lists a person's groups
    #[arg(long, value_name = "NAME", default_value = "groups")]
    oidc_groups_claim: String,

    /// A scope to ask for, beside openid and email; repeat it for each
    #[arg(long, value_name = "SCOPE", requires = "oidc_issuer")]
    oidc_scope: Vec<String>,

    /// Where people reach this server
    #[arg(long, value_name = "URL", requires = "oidc_issuer")]
    public_url: Option<String>,
}

impl Oidc {
    fn provider(self) -> anyhow::Result<Option<Provider>> {
        let (Some(issuer), Some(client_id), Some(public_url)) =
            (self.oidc_issuer, self.oidc_client_id, self.public_url)
        else {
            return Ok(None);
        };
        let terms = Terms {
            issuer,
            client_id,
            secret: std::env::var("PROVISO_OIDC_SECRET").ok(),
            public_url,
            groups_claim: self.oidc_groups_claim,
            scopes: self.oidc_scope,
            mappings: self.oidc_group,
        };
        Provider::new(terms).map(Some)
    }
}

pub(super) async fn serve(source: Source, is_named: bool, args: Serve, output: Output) -> Finished {
    let first = (is_named || args.manifests.is_empty()).then(|| source.manifest.clone());
    let manifests = first.into_iter().chain(args.manifests);
    let options = Options {
        sources: manifests.map(|manifest| Source { manifest, ..source.clone() }).collect(),
        listen: args.listen,
        keep: args.keep,
        oidc: args.oidc.provider()?,
        max_body: args.max_body,
        grace: Duration::from_secs(args.grace.into()),
    };
    let announce = move |address| {
        output.object(&json!({"url": format!("http://{address}")}));
        output.text(&format!("listening on http://{address}"));
    };
    // The server brings its own runtimes, which cannot be started on a thread of this one.
    let served = tokio::task::spawn_blocking(move || server::serve(options, announce));
    served.await.context("the server crashed")?
}
