//! The time and the peak memory of a whole process.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use rigs::measure::percentile;

use crate::shop::Shop;
use crate::{Figures, Inputs, usage};

/// A child's peak starts at its parent's, so this runs in a small process of its own.
pub fn watch(command: &[String]) -> Result<()> {
    let started = Instant::now();
    let status = Command::new(&command[0]).args(&command[1..]).stdout(Stdio::null()).status()?;
    let seconds = started.elapsed().as_secs_f64();
    ensure!(status.success(), "{command:?} failed");
    println!("[{seconds}, {}]", usage::of(libc::RUSAGE_CHILDREN).ru_maxrss * 1024);
    Ok(())
}

/// Seconds, and bytes.
pub fn proviso(inputs: &Inputs, shop: &Shop, args: &[&str]) -> Result<(f64, f64)> {
    let mut watch = Command::new(std::env::current_exe()?);
    let output = watch
        .arg("watch")
        .arg(&inputs.proviso)
        .args(args)
        .current_dir(shop.path(""))
        .stderr(Stdio::inherit())
        .output()?;
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// The files are the Rust agent, the Python one and the JavaScript one.
pub fn whole_runs(inputs: &Inputs, figures: &mut Figures) -> Result<()> {
    for (language, agent) in ["rust", "python", "js"].into_iter().zip(&inputs.files) {
        let (shop, agent) =
            (Shop::new(inputs, 22, |manifest| manifest)?, agent.display().to_string());
        let runs = (0..22).map(|order| {
            proviso(
                inputs,
                &shop,
                &[
                    "run",
                    &format!("A-{order}"),
                    "--agent",
                    &agent,
                    "--caller",
                    "customer_id=C-1",
                    "--fail-on",
                    "rejected,failed",
                ],
            )
        });
        // The first makes the database, and fills the cache.
        let (mut seconds, mut bytes): (Vec<_>, Vec<_>) =
            runs.collect::<Result<Vec<_>>>()?.into_iter().skip(1).unzip();
        figures.add(&format!("{language}_process_ms"), percentile(&mut seconds, 50) * 1e3);
        figures.add(
            &format!("{language}_process_peak_mib"),
            percentile(&mut bytes, 50) / f64::from(1 << 20),
        );
    }
    Ok(())
}
