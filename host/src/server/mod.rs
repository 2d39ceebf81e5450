//! `proviso serve`: the HTTP API and the console. docs/server.md is its manual.
//!
//! A node keeps nothing that another needs. Tokens, keys, holds and the outbox are in the database.

mod access;
mod agent;
mod api;
mod chores;
mod console;
mod fleet;
mod folder;
mod metrics;
pub(crate) mod oidc;
mod problem;
mod reading;
mod requests;
mod signals;
pub(crate) mod tokens;

use std::net::SocketAddr;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::extract::DefaultBodyLimit;
use axum::middleware;
use axum::serve::ListenerExt;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

use self::fleet::Fleet;
use self::folder::Folder;
use self::metrics::Metrics;
use self::signals::{Signal, Signals};
use crate::project::Source;

pub(crate) struct Options {
    pub sources: Vec<Source>,
    pub listen: SocketAddr,
    pub max_body: usize,
    pub grace: Duration,
    /// The age at which runs are pruned.
    pub keep: Option<Duration>,
    pub oidc: Option<oidc::Provider>,
}

struct Server {
    fleet: Fleet,
    keep: Option<Duration>,
    oidc: Option<Arc<oidc::Provider>>,
    metrics: Metrics,
    max_body: usize,
    /// True once it has been told to stop. Every piece of work in hand holds a receiver.
    stopping: watch::Sender<bool>,
}

/// Blocks until it is told to stop. False if work had to be abandoned.
pub(crate) fn serve(
    mut options: Options,
    announce: impl FnOnce(SocketAddr),
) -> anyhow::Result<bool> {
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_max_level(tracing::Level::INFO)
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .init();
    allow_many_sockets();
    let server = Arc::new(Server {
        fleet: Fleet::default(),
        keep: options.keep,
        oidc: options.oidc.take().map(Arc::new),
        metrics: Metrics::new(),
        max_body: options.max_body,
        stopping: watch::Sender::new(false),
    });
    let front = runtime("proviso-http", usize::MAX)?;
    let served = front.block_on(run(server.clone(), &options, announce));
    // In this order, the client of an abandoned run sees a lost connection and not a crash.
    for runtime in [front]
        .into_iter()
        .chain(server.fleet.agents().iter().filter_map(|agent| agent.take_threads()))
    {
        runtime.shutdown_timeout(Duration::from_secs(5));
    }
    served
}

/// A manifest that is named has to load. One in a folder may fail, and the others are served.
async fn open(server: &Arc<Server>, sources: &[Source]) -> anyhow::Result<()> {
    let (folders, manifests): (Vec<_>, Vec<_>) = sources.iter().cloned().partition(Folder::is_one);
    for source in manifests {
        server.add(source, false).await?;
    }
    for source in folders {
        let cannot_read = format!("cannot read {}", source.manifest.display());
        tokio::spawn(
            Folder::open(server, source).await.context(cannot_read)?.follow(server.clone()),
        );
    }
    Ok(())
}

fn runtime(name: &str, most_threads: usize) -> anyhow::Result<Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let mut builder = Builder::new_multi_thread();
    builder.thread_name(name).worker_threads(cores.min(most_threads)).enable_all();
    builder.build().context("cannot start threads")
}

async fn run(
    server: Arc<Server>,
    options: &Options,
    announce: impl FnOnce(SocketAddr),
) -> anyhow::Result<bool> {
    open(&server, &options.sources).await?;
    let mut signals = Signals::new().context("cannot listen for signals")?;
    let listener =
        listen(options.listen).with_context(|| format!("cannot listen on {}", options.listen))?;
    let address = listener.local_addr()?;
    let app = api::routes()
        .merge(console::routes())
        .layer(DefaultBodyLimit::max(options.max_body))
        .layer(middleware::from_fn_with_state(server.clone(), requests::attend))
        .with_state(server.clone());
    let mut stopping = server.stopping.subscribe();
    let http = axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), app)
        .with_graceful_shutdown(async move { drop(stopping.wait_for(|stop| *stop).await) });
    let http = tokio::spawn(http.into_future());
    announce(address);
    let agents: Vec<_> = server.fleet.agents().iter().map(|agent| agent.name.clone()).collect();
    tracing::info!(%address, agents = agents.join(","), "listening");
    if !address.ip().is_loopback() {
        tracing::warn!("tokens cross the network in the clear unless a proxy in front adds TLS");
    }

    while signals.next().await == Signal::Reload {
        for agent in server.fleet.agents() {
            let server = server.clone();
            tokio::spawn(async move { server.metrics.reloaded(&agent, agent.reload().await) });
        }
    }
    tracing::info!("stopping");
    server.stopping.send_replace(true);
    let drained = async {
        let _ = http.await;
        server.stopping.closed().await;
        for agent in server.fleet.agents() {
            chores::report(&agent, "checkpoint", agent.host().close().await);
        }
    };
    let is_clean = tokio::select! {
        finished = tokio::time::timeout(options.grace, drained) => finished.is_ok(),
        () = async { while signals.next().await != Signal::Stop {} } => false,
    };
    match is_clean {
        true => tracing::info!("stopped"),
        false => tracing::warn!("stopped with work unfinished"),
    }
    Ok(is_clean)
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    // The usual backlog drops part of a burst, whose clients then wait a second to try again.
    socket.listen(4096)
}

/// A run that waits on a model has two sockets, and the usual soft limit is 1,024.
fn allow_many_sockets() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    }
}
