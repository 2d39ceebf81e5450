//! `serve`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use serde_json::json;

use super::Finished;
use super::output::Output;
use crate::project::Source;
use crate::server::{self, Options};

#[derive(clap::Args)]
pub(super) struct Serve {
    /// The manifests to serve, each with an `[agent] name` of its own [default: that of -m]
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
}

pub(super) async fn serve(source: Source, is_named: bool, args: Serve, output: Output) -> Finished {
    let first = (is_named || args.manifests.is_empty()).then(|| source.manifest.clone());
    let manifests = first.into_iter().chain(args.manifests);
    let options = Options {
        sources: manifests.map(|manifest| Source { manifest, ..source.clone() }).collect(),
        listen: args.listen,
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
