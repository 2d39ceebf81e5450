//! Misreads the order's total, as a model might, and looks again when the gate says no.

use proviso_guest::{Host, Level, Outcome, Request, Result, json};

#[derive(serde::Deserialize)]
struct Order {
    total: String,
}

fn run(host: &Host, request: &Request) -> Result<String> {
    let id =
        request.input.split_whitespace().find(|word| word.contains(|c: char| c.is_ascii_digit()));
    let id = id.ok_or("no order is named")?;
    let order =
        host.query::<Option<Order>>("order", json!({"order_id": id}))?.ok_or("no such order")?;

    let mut misread: Vec<char> = order.total.chars().collect();
    misread.swap(0, 1);
    for amount in [misread.into_iter().collect(), order.total] {
        match host.propose("refund", json!({"order_id": id, "amount": amount}))? {
            Outcome::Applied { .. } => {
                return Ok(format!("I have refunded {amount} for order {id}."));
            }
            other => host.log(Level::Warn, &format!("{amount} was refused: {other}")),
        }
    }
    Ok(format!("I could not refund order {id}."))
}

proviso_guest::agent!(run);
