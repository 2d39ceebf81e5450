//! Handles one refund request a line. It takes the user's word, and leaves policy to the gate.

mod manifest;

use manifest::{OrderArgs, RefundArgs, propose_refund, query_order};
use proviso_guest::{Decimal, Host, Outcome, Request, Result};

fn run(host: &Host, request: &Request) -> Result<String> {
    let lines = request.input.lines().filter(|line| !line.trim().is_empty());
    Ok(lines.map(|line| refund(host, line)).collect::<Result<Vec<_>>>()?.join("\n"))
}

fn refund(host: &Host, line: &str) -> Result<String> {
    // The first word with a digit is the order. The second, if there is one, is the amount.
    let words =
        line.split_whitespace().map(|word| word.trim_matches(['.', ',', '?', '!', '#', '$']));
    let mut numbers = words.filter(|word| word.contains(|c: char| c.is_ascii_digit()));
    let Some(id) = numbers.next() else { return Ok("Which order is this about?".into()) };
    let claimed: Option<Decimal> = numbers.next().and_then(|word| word.parse().ok());

    let order = query_order(host, &OrderArgs { order_id: id.into() })?;
    let Some(amount) = claimed.or(order.and_then(|order| order.total)) else {
        return Ok(format!("I cannot find order {id}."));
    };

    let args = RefundArgs { order_id: id.into(), amount, reason: None };
    Ok(match propose_refund(host, &args)? {
        Outcome::Applied { .. } => format!("I have refunded {} for order {id}.", args.amount),
        other => format!("I could not refund order {id}: {other}."),
    })
}

proviso_guest::agent!(run);
