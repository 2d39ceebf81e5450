//! The measurements of `cargo xtask bench`, which builds what they need and passes it in.
//! docs/performance.md has the method.

mod bare;
mod durable;
mod extism;
mod guests;
mod history;
mod ledger;
mod postgres;
mod process;
mod reads;
mod rebuild;
mod service;
mod session;
mod shop;
mod usage;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use serde_json::{Map, Value, json};

#[derive(Parser)]
enum Job {
    /// Prints one JSON object of the figures of one group
    Group(Box<Inputs>),
    /// Runs a program, and prints its seconds and its peak bytes
    Watch {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
}

#[derive(clap::Args)]
struct Inputs {
    group: String,
    /// examples/refund
    #[arg(long)]
    example: PathBuf,
    /// For databases. It should be on a real disk.
    #[arg(long)]
    scratch: PathBuf,
    #[arg(long)]
    proviso: PathBuf,
    /// The group's own: components, a library, or a folder of programs
    files: Vec<PathBuf>,
}

/// Figures by name. A ratio's two sides stand beside it.
#[derive(Default)]
struct Figures(Map<String, Value>);

impl Figures {
    fn add(&mut self, name: &str, figure: f64) {
        let digits = format!("{figure:.3e}").parse::<f64>().unwrap_or(figure);
        self.0.insert(name.to_owned(), json!(digits));
    }
}

fn main() -> Result<()> {
    let inputs = match Job::parse() {
        Job::Watch { command } => return process::watch(&command),
        Job::Group(inputs) => inputs,
    };
    let (runtime, mut figures) = (tokio::runtime::Runtime::new()?, Figures::default());
    match inputs.group.as_str() {
        "sandbox" | "python" | "js" => guests::against_bare(&inputs, &mut figures),
        "extism" => guests::against_extism(&inputs, &mut figures),
        "durable" => durable::against_unguarded(&inputs, &runtime, &mut figures),
        "ledger" => ledger::growth(&inputs, &runtime, &mut figures),
        "postgres" => postgres::against_unguarded(&inputs, &runtime, &mut figures),
        "session" => session::growth(&inputs, &runtime, &mut figures),
        "mcp" => reads::against_direct(&inputs, &runtime, &mut figures),
        "paged" => reads::paged_growth(&inputs, &mut figures),
        "http" => service::runs_a_second(&inputs, &runtime, &mut figures),
        "process" => process::whole_runs(&inputs, &mut figures),
        "grounded" => history::growth(&inputs, &runtime, &mut figures),
        "rebuild" => rebuild::after_an_edit(&inputs, &mut figures),
        other => anyhow::bail!("there is no group `{other}`"),
    }?;
    println!("{}", Value::Object(figures.0));
    Ok(())
}
