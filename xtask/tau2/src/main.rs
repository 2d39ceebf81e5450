//! Runs τ²-bench cases through the real gate. docs/tau2.md has the method.

mod case;
mod diff;
mod domain;
mod judge;
mod world;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;

use anyhow::{Context, Result};

use crate::case::Case;
use crate::domain::Domain;
use crate::judge::{Judged, Tally};
use crate::world::{Template, World};

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

fn run() -> Result<ExitCode> {
    let mut args = std::env::args().skip(1);
    let domain = Domain::load(&args.next().context("usage: cargo xtask tau2 DOMAIN [FILE]...")?)?;
    let mut files: Vec<PathBuf> = args.map(PathBuf::from).collect();
    if files.is_empty() {
        files = ["cases.jsonl", "bad.jsonl", "recorded.jsonl"]
            .map(|name| domain.data.join(name))
            .into();
    }
    let suites = files.iter().map(|file| case::read(file)).collect::<Result<Vec<_>>>()?;
    let template = Template::build(&domain)?;
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(4);
    let mut worlds =
        (0..workers).map(|_| World::new(&domain, &template)).collect::<Result<Vec<_>>>()?;

    let (mut passed, mut failed) = (0, 0);
    for (file, cases) in files.iter().zip(&suites) {
        let name = file.file_name().unwrap_or_default().display().to_string();
        let mut tally = Tally::default();
        for (case, judged) in cases.iter().zip(judge_all(&name, cases, &mut worlds)?) {
            judged.remarks.iter().for_each(|remark| println!("note {}: {remark}", case.id));
            judged.failures.iter().for_each(|failure| println!("FAIL {}: {failure}", case.id));
            *(if judged.failures.is_empty() { &mut passed } else { &mut failed }) += 1;
            tally.add(&judged);
        }
        println!("{name}: {tally}");
    }
    println!("{passed} passed, {failed} failed");
    Ok(ExitCode::from(u8::from(failed > 0)))
}

/// The verdicts on the cases, in their order.
fn judge_all(name: &str, cases: &[Case], worlds: &mut [World<'_>]) -> Result<Vec<Judged>> {
    let next = AtomicUsize::new(0);
    let (done, results) = mpsc::channel();
    let mut all = Vec::new();
    std::thread::scope(|scope| {
        for world in worlds {
            let (done, next) = (done.clone(), &next);
            scope.spawn(move || {
                let mut numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                while let Some((number, case)) =
                    numbers.next().and_then(|number| Some((number, cases.get(number)?)))
                {
                    let _ = done
                        .send((number, judge::judge(world, case).with_context(|| case.id.clone())));
                }
            });
        }
        drop(done);
        for result in results {
            all.push(result);
            progress(name, all.len(), cases.len());
        }
    });
    all.sort_by_key(|(number, _)| *number);
    all.into_iter().map(|(_, judged)| judged).collect()
}

fn progress(name: &str, done: usize, total: usize) {
    if std::io::stderr().is_terminal() {
        eprint!("\r{name}: {done}/{total}{}", if done == total { "\n" } else { "" });
    } else if done.is_multiple_of(100) || done == total {
        eprintln!("{name}: {done}/{total}");
    }
}
