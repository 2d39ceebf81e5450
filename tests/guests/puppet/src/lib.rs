//! A guest that does what its input says, well or badly. The input is a JSON list of steps, each
//! a list of words. The output is a JSON list of what each step gave.

#![cfg(target_arch = "wasm32")]

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

use proviso_guest::wasm::proviso::agent::{gate, log, model, records, verdicts};
use proviso_guest::{Host, Request, Result, Value, json};

static RUNS: AtomicU32 = AtomicU32::new(0);

fn run(_: &Host, request: &Request) -> Result<String> {
    let steps: Vec<Vec<String>> = serde_json::from_str(&request.input)?;
    let results = steps
        .iter()
        .map(|words| step(request, &words.iter().map(String::as_str).collect::<Vec<_>>()));
    Ok(results.collect::<Result<Value>>()?.to_string())
}

fn step(request: &Request, words: &[&str]) -> Result<Value> {
    let answer = |answer: std::result::Result<String, String>| {
        serde_json::from_str(&answer.unwrap_or_else(|error| error))
    };
    Ok(match *words {
        ["propose", action, args] => answer(Ok(gate::propose(action, args)))?,
        ["query", name, args] => answer(records::query(name, args))?,
        ["report", name, args] => answer(verdicts::report(name, args))?,
        ["outcome", id] => answer(records::outcome(id))?,
        ["catalog"] => answer(Ok(records::catalog()))?,
        ["chat", text] => answer(model::chat(text))?,
        ["log", text] => json!(log::write(log::Level::Info, text)),
        ["request"] => {
            json!({"caller": request.caller, "config": request.config, "now": request.now})
        }
        ["count"] => json!(RUNS.fetch_add(1, Ordering::Relaxed) + 1),
        ["fail", why] => return Err(why.into()),
        ["panic", why] => panic!("{why}"),
        ["spin"] => loop {
            black_box(());
        },
        ["hoard"] => loop {
            black_box(vec![1u8; 1 << 20]).leak();
        },
        // Runs the rest of the step with its last word repeated.
        ["inflate", times, ref rest @ .., last] => {
            step(request, &[rest, &[&last.repeat(times.parse()?)]].concat())?
        }
        ["forever", ref rest @ ..] => loop {
            step(request, rest)?;
        },
        _ => return Err(format!("unknown step {words:?}").into()),
    })
}

proviso_guest::agent!(run);
