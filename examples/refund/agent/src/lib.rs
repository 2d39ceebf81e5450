//! Handles one refund request a line. It takes the customer's word, and leaves policy to the gate.

use proviso_guest::{Decimal, Host, Outcome, Request, Result, json};

#[derive(serde::Deserialize)]
struct Order {
    total: Decimal,
}

fn run(host: &Host, request: &Request) -> Result<String> {
    let replies = request.input.lines().filter(|line| !line.trim().is_empty());
    Ok(replies.map(|line| refund(host, line)).collect::<Result<Vec<_>>>()?.join("\n"))
}

fn refund(host: &Host, line: &str) -> Result<String> {
    // The first word with a digit is the order. The second, if there is one, is the amount.
    let words =
        line.split_whitespace().map(|word| word.trim_matches(['.', ',', '?', '!', '#', '$']));
    let mut numbers = words.filter(|word| word.contains(|c: char| c.is_ascii_digit()));
    let Some(id) = numbers.next() else { return Ok("Which order is this about?".into()) };
    let claimed: Option<Decimal> = numbers.next().and_then(|word| word.parse().ok());

    let order: Option<Order> = host.query("order", json!({"order_id": id}))?;
    let Some(amount) = claimed.or(order.map(|order| order.total)) else {
        return Ok(format!("I cannot find order {id}."));
    };
    Ok(match host.propose("refund", json!({"order_id": id, "amount": amount}))? {
        Outcome::Applied { .. } => format!("I have refunded {amount} for order {id}."),
        other => format!("I could not refund order {id}: {other}."),
    })
}

proviso_guest::agent!(run);

#[cfg(test)]
mod tests;
