//! From an edit to an agent's source to the end of its next run, with compiled functions kept and not.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use rigs::measure::percentile;

use crate::{Figures, Inputs};

const ROUNDS: usize = 3;

/// The group's files are the folders of the two toolchains.
pub fn after_an_edit(inputs: &Inputs, figures: &mut Figures) -> Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let path =
        std::env::join_paths(inputs.files.iter().cloned().chain(std::env::split_paths(&path)))?;
    for (language, entry) in [("python", "agent/agent.py"), ("js", "agent/agent.ts")] {
        let folder = tempfile::tempdir()?;
        let (project, cache) = (folder.path(), folder.path().join("cache"));
        let seconds = |args: &[&str], cache: &Path| {
            let (mut command, started) = (Command::new(&inputs.proviso), Instant::now());
            let ran = command
                .args(args)
                .current_dir(project)
                .env("PATH", &path)
                .env("PROVISO_CACHE", cache)
                .output()?;
            ensure!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
            Ok(started.elapsed().as_secs_f64())
        };
        let run = ["run", "Refund A-1001", "--dry-run", "--caller", "customer_id=C-1"];
        seconds(&["init", ".", "--lang", language], &cache)?;
        seconds(&["build"], &cache)?;
        seconds(&run, &cache)?;

        let (mut builds, mut kept, mut afresh) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let source = std::fs::read_to_string(project.join(entry))?;
            std::fs::write(project.join(entry), source.replace("I have ", "I have now "))?;
            builds.push(seconds(&["build"], &cache)?);
            kept.push(seconds(&run, &cache)?);
            // A file is no folder, so nothing is cached.
            afresh.push(seconds(&run, &project.join(entry))?);
        }
        let [build, kept, afresh] = [builds, kept, afresh].map(|mut all| percentile(&mut all, 50));
        figures.add(&format!("{language}_rebuild_vs_afresh"), (build + kept) / (build + afresh));
        figures.add(&format!("{language}_build_s"), build);
        figures.add(&format!("{language}_next_run_s"), kept);
        figures.add(&format!("{language}_next_run_afresh_s"), afresh);
    }
    Ok(())
}
