//! The refund agent's logic for one request, as an Extism plug-in.

use bigdecimal::BigDecimal;
use extism_pdk::{FnResult, host_fn, plugin_fn};
use serde::Deserialize;
use serde_json::{Value, from_str, json};

#[host_fn]
extern "ExtismHost" {
    fn query(name: &str, args: String) -> String;
    fn propose(action: &str, args: String) -> String;
}

#[derive(Deserialize)]
struct Request {
    input: String,
}

#[derive(Deserialize)]
struct Order {
    total: String,
}

#[plugin_fn]
pub fn run(request: String) -> FnResult<String> {
    let Request { input } = from_str(&request)?;
    let Some(id) =
        input.split_whitespace().find(|word| word.contains(|c: char| c.is_ascii_digit()))
    else {
        return Ok("Which order is this about?".into());
    };
    // SAFETY: the host defines both functions, with these types.
    let Order { total } =
        from_str(&unsafe { query("order", json!({"order_id": id}).to_string()) }?)?;
    let amount = total.parse::<BigDecimal>()?.to_string();
    // SAFETY: as above.
    let told: Value = from_str(&unsafe {
        propose("refund", json!({"order_id": id, "amount": amount}).to_string())
    }?)?;
    Ok(match told["outcome"] == "applied" {
        true => format!("I have refunded {amount} for order {id}."),
        false => format!("I could not refund order {id}: {}.", told["reason"]),
    })
}
