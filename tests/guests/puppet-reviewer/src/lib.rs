//! A reviewer that does what the `note` of the proposal says, well or badly.

#![cfg(target_arch = "wasm32")]

use proviso_guest::wasm::{self, reviewer};
use proviso_guest::{Host, Proposal, Request, Result, Review, Value, json};

struct Puppet;

impl reviewer::Guest for Puppet {
    /// Written without `reviewer!`, which could not give an answer that makes no sense.
    fn review(text: String) -> std::result::Result<String, String> {
        let request: Value = text.parse().map_err(|_| "not JSON")?;
        let note = request["proposal"]["args"]["note"].as_str().unwrap_or_default();
        match note.strip_prefix("say ") {
            Some(output) => Ok(output.to_owned()),
            None => wasm::serve_review(review, &text),
        }
    }
}

fn review(host: &Host, request: &Request, proposal: &Proposal) -> Result<Review> {
    let args = &proposal.args;
    Ok(Review::Reject(match args["note"].as_str().unwrap_or_default() {
        "pass" => return Ok(Review::Pass),
        "hold" => return Ok(Review::Hold("look at this".into())),
        "fail" => return Err("it cannot tell".into()),
        "panic" => panic!("a bug"),
        "spin" => loop {
            std::hint::black_box(());
        },
        "propose" => host.propose(&proposal.action, args)?.to_string(),
        "query" => host.query::<Value>("order", json!({"order_id": args["order_id"]}))?.to_string(),
        "chat" => host.chat(json!({"messages": [{"role": "user", "content": "Hi"}]}))?.to_string(),
        _ => json!([request.caller, request.config, proposal.about, args["amount"]]).to_string(),
    }))
}

reviewer::export_reviewer!(Puppet with_types_in reviewer);
