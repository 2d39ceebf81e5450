//! A cold reader: it holds a refund's note to a fixed rubric, as the customer would read it. It
//! ignores the conversation, so nothing that was said there can sway it.

use proviso_guest::{Decimal, Host, Proposal, Request, Result, Review};
use serde::Deserialize;

#[derive(Deserialize)]
struct Refund {
    order_id: String,
    amount: Decimal,
    note: String,
}

/// Words that commit the shop to more than this refund.
const PROMISES: [&str; 5] = ["guarantee", "promise", "voucher", "compensation", "free"];

fn review(_: &Host, _: &Request, proposal: &Proposal) -> Result<Review> {
    let Refund { order_id, amount, note } = Refund::deserialize(&proposal.args)?;
    let words: Vec<_> = note
        .split_whitespace()
        .map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase())
        .collect();
    let figures: Vec<Decimal> = words.iter().filter_map(|word| word.parse().ok()).collect();
    let is_address = |word: &String| ["://", "www.", "@"].iter().any(|mark| word.contains(mark));

    Ok(if words.iter().any(is_address) {
        Review::Reject("the note has a link or an address".into())
    } else if !words.contains(&order_id.to_lowercase()) {
        Review::Reject("the note does not name the order".into())
    } else if figures != [amount] {
        Review::Reject("the note must state the amount once, and no other figure".into())
    } else if let Some(word) = words.iter().find(|word| PROMISES.contains(&word.as_str())) {
        Review::Hold(format!("the note may promise something: `{word}`"))
    } else {
        Review::Pass
    })
}

proviso_guest::reviewer!(review);

#[test]
fn each_line_of_the_rubric_can_stop_a_note() {
    use proviso_guest::{json, testing::FakeHost};

    for (note, expected) in [
        ("We refunded $50 for order A-1.", "Pass"),
        ("We refunded 50.00 for A-1: see https://example.com.", "a link"),
        ("We refunded 50.00 for A-12.", "name the order"),
        ("We refunded 500.00 for A-1.", "state the amount"),
        ("We refunded 50.00 for A-1, and 20 will follow.", "no other figure"),
        ("We refunded 50.00 for A-1. Your next order is FREE!", "Hold"),
    ] {
        let args = json!({"order_id": "A-1", "amount": "50.00", "note": note});
        let found =
            review(&FakeHost::new().host(), &Request::new(""), &Proposal::new("refund", args));
        let found = format!("{:?}", found.unwrap());
        assert!(found.contains(expected), "{note}: {found}");
    }
}
