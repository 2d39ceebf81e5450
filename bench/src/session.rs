//! What a long session costs, against a short one.

use anyhow::{Context, Result, ensure};
use proviso::{Host, Request};
use rigs::measure::percentile;
use rusqlite::Connection;
use tokio::runtime::Runtime;

use crate::shop::{self, Shop};
use crate::{Figures, Inputs, usage};

const SHORT: usize = 100;
const LONG: usize = 1_000;
const ROUNDS: usize = 5;

/// Of one session.
struct Cost {
    bytes: f64,
    cpu_seconds: f64,
}

pub fn growth(inputs: &Inputs, runtime: &Runtime, figures: &mut Figures) -> Result<()> {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let short = runtime.block_on(cost(inputs, SHORT))?;
        rounds.push((short, runtime.block_on(cost(inputs, LONG))?));
    }
    let mut add = |name, figure: fn(&Cost, &Cost) -> f64| {
        let mut found: Vec<_> = rounds.iter().map(|(short, long)| figure(short, long)).collect();
        figures.add(name, percentile(&mut found, 50));
    };
    add("session_bytes_growth", |short, long| long.bytes / short.bytes);
    add("session_cpu_growth", |short, long| long.cpu_seconds / short.cpu_seconds);
    add("session_100_bytes", |short, _| short.bytes);
    add("session_1000_bytes", |_, long| long.bytes);
    add("session_100_cpu_ms", |short, _| short.cpu_seconds * 1e3);
    add("session_1000_cpu_ms", |_, long| long.cpu_seconds * 1e3);
    Ok(())
}

/// The mean over as many sessions as make `LONG` turns in all. A database grows by whole pages,
/// which would blur the size of one short session.
async fn cost(inputs: &Inputs, turns: usize) -> Result<Cost> {
    let shop = Shop::new(inputs, 1, |manifest| manifest)?;
    std::fs::write(shop.path("agent.wasm"), wat::parse_str(include_str!("session.wat"))?)?;
    let host = Host::open(shop.path("")).await?;
    // The first run loads the agent.
    converse(&host, "warm-up", 1).await?;

    let (db, sessions) = (Connection::open(shop.path("shop.db"))?, LONG / turns);
    let (bytes, cpu_seconds) = (shop::size(&db)?, usage::cpu_seconds());
    for session in 0..sessions {
        converse(&host, &format!("session-{session}"), turns).await?;
    }
    let cpu_seconds = (usage::cpu_seconds() - cpu_seconds) / sessions as f64;
    let bytes = (shop::size(&db)? - bytes) / sessions as f64;
    host.close().await?;
    Ok(Cost { bytes, cpu_seconds })
}

async fn converse(host: &Host, session: &str, turns: usize) -> Result<()> {
    let mut last_length = 0;
    for _ in 0..turns {
        let run =
            host.run(Request::new("hi").caller("customer_id", "C-1").session(session)).await?;
        let length: usize = run.output.as_ref().with_context(|| format!("{run:?}"))?.parse()?;
        ensure!(length > last_length, "the agent's history did not grow");
        last_length = length;
    }
    Ok(())
}
