//! A fresh sandbox for the refund agent, against others that run the same logic on the same answers.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use async_trait::async_trait;
use proviso_sandbox::{
    Answer, Binary, Ending, Imports, Limits, Read, Sandbox, Start, Stopped, World,
};
use rigs::measure::side_by_side;

use crate::{Figures, Inputs, bare, extism, usage};

pub const REQUEST: &str = r#"{"input":"Please refund order A-1001","caller":{"customer_id":"C-1"},"config":{},"now":"2030-01-31T12:00:00Z","history":[]}"#;
pub const ORDER: &str = r#"{"id":"A-1001","total":"50.00","delivered_at":"2030-01-28T12:00:00Z","damage_confirmed":false,"refunded":false}"#;
pub const OUTCOME: &str =
    r#"{"id":"run.1","outcome":"applied","result":{"refund_id":1},"checks":[]}"#;
const OUTPUT: &str = "I have refunded 50.00 for order A-1001.";

/// The manifest's defaults.
const LIMITS: Limits = Limits {
    compile: proviso_sandbox::CompileLimits::BY_SIZE,
    fuel: 5_000_000_000,
    time: Duration::from_secs(60),
    memory: 128 << 20,
    reads: 1_000,
    log: 256 << 10,
    message: 1 << 20,
    concurrency: 64,
};

struct Canned;

#[async_trait]
impl Imports for Canned {
    async fn read(&mut self, _: Read) -> Result<Answer, Stopped> {
        Ok(Ok(ORDER.to_owned()))
    }

    async fn chat(&mut self, _: String) -> Result<Answer, Stopped> {
        Err(Stopped)
    }

    async fn log(&mut self, _: &'static str, _: String) -> Result<(), Stopped> {
        Err(Stopped)
    }

    async fn propose(&mut self, _: String, _: String) -> Result<String, Stopped> {
        Ok(OUTCOME.to_owned())
    }
}

/// For one run.
struct Compared {
    our_seconds: f64,
    their_seconds: f64,
    our_page_faults: f64,
}

/// Every run's answer is checked.
fn compare(
    component: &Path,
    count: usize,
    mut theirs: impl FnMut() -> Result<String>,
) -> Result<Compared> {
    let binary = Binary::read(std::fs::read(component)?).map_err(|why| anyhow!(why))?;
    let sandbox = Sandbox::load(&binary, World::Agent, true, LIMITS).map_err(|why| anyhow!(why))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut ours = |count| {
        runtime.block_on(async {
            for _ in 0..count {
                let start = Start {
                    request: REQUEST.to_owned(),
                    now: jiff::Timestamp::UNIX_EPOCH,
                    seed: [7; 32],
                };
                match sandbox.run(start, Box::new(Canned)).await.0 {
                    Ending::Output(output) if output == OUTPUT => {}
                    other => bail!("our sandbox gave {other:?}"),
                }
            }
            Ok(())
        })
    };
    let mut theirs = |count| {
        (0..count).try_for_each(|_| {
            let output = theirs()?;
            ensure!(output == OUTPUT, "the peer gave {output:?}");
            Ok(())
        })
    };
    let [our_seconds, their_seconds] = side_by_side(21, count, [&mut ours, &mut theirs])?;
    let faults_before = usage::page_faults();
    ours(count)?;
    let our_page_faults = (usage::page_faults() - faults_before) / count as f64;
    Ok(Compared { our_seconds, their_seconds, our_page_faults })
}

pub fn against_bare(Inputs { group, files, .. }: &Inputs, figures: &mut Figures) -> Result<()> {
    let bare = bare::Bare::new(&files[0])?;
    let Compared { our_seconds: ours, their_seconds: bare, our_page_faults } =
        compare(&files[0], if group == "sandbox" { 2_000 } else { 100 }, || bare.run())?;
    figures.add(&format!("{group}_vs_bare"), ours / bare);
    figures.add(&format!("{group}_us"), ours * 1e6);
    figures.add(&format!("{group}_bare_us"), bare * 1e6);
    figures.add(&format!("{group}_page_faults"), our_page_faults);
    Ok(())
}

pub fn against_extism(Inputs { example, files, .. }: &Inputs, figures: &mut Figures) -> Result<()> {
    let extism = extism::Compiled::new(&files[0], &files[1])?;
    let Compared { our_seconds: ours, their_seconds: extism, .. } =
        compare(&example.join("agent.wasm"), 500, || extism.run())?;
    figures.add("extism_vs_sandbox", extism / ours);
    figures.add("extism_us", extism * 1e6);
    Ok(())
}
