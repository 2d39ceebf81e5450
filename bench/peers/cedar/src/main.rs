//! The refund example's five checks on facts that are in hand, against the same rules in Cedar.
//! Ours makes the whole decision: the verdict of each check with its figures, the record of the facts,
//! and the plan of the effects. Cedar has whole cents and seconds, which are its cheapest types.

use std::hint::black_box;

use anyhow::{Result, anyhow, bail, ensure};
use cedar_policy::{Authorizer, Context as CedarContext, Decision, Entities, PolicySet, Request};
use proviso_policy::value::{Column, Described, Stored, Value};
use proviso_policy::{
    Admitted, Bodies, Case, Context, Facts, Fetch, Known, Manifest, Oversight, Policy, Rows, Usage,
    Verdict,
};
use rigs::measure;
use serde_json::json;

const CEDAR: &str = r#"
    permit (principal, action, resource);
    forbid (principal, action, resource) unless { context has order };
    forbid (principal, action, resource) when { context has order && context.order.refunded };
    forbid (principal, action, resource) when { context has order && context.now - context.order.delivered_at > 2592000 };
    forbid (principal, action, resource) when { context has order && context.amount > context.order.total };
    forbid (principal, action, resource) when { context.amount > 10000 };"#;

const NOW: i64 = 1_900_000_000;

/// An order's total, its age in days and whether it was refunded.
type Order = Option<(i64, i64, bool)>;

/// With the amount. The first passes, and is the one that is timed. Each other breaks one rule.
const CASES: [(Order, i64); 6] = [
    (Some((50, 3, false)), 50),
    (None, 50),
    (Some((50, 3, true)), 50),
    (Some((50, 45, false)), 50),
    (Some((50, 3, false)), 60),
    (Some((500, 3, false)), 200),
];

/// No database is asked: every statement is said to give an order.
fn policy() -> Result<Policy> {
    let text = include_str!("../../../../examples/refund/proviso.toml").to_owned();
    let manifest = Manifest::parse("", text, &|_| Err(String::new()))
        .map_err(|error| anyhow!(error.as_error()))?;
    let columns = [
        ("id", Stored::String),
        ("total", Stored::Decimal { scale: Some(2) }),
        ("delivered_at", Stored::Timestamp),
        ("refunded", Stored::Bool),
    ];
    let policy = manifest.check(&mut |draft| {
        let columns =
            columns.map(|(name, stored)| Column { name: name.to_owned(), stored: Some(stored) });
        Ok(Described {
            columns: columns.into(),
            parameters: draft.params.len(),
            ..Described::default()
        })
    });
    policy.map_err(|errors| anyhow!(errors[0].as_error()))
}

/// A proposal, with the answer to its one fact.
struct Ours {
    proposal: Admitted,
    context: Context,
    rows: Rows,
}

fn ours(policy: &Policy, (order, amount): (Order, i64)) -> Result<Ours> {
    let (action, at) = (&policy.actions["refund"], jiff::Timestamp::from_second);
    let args = action
        .args
        .read("args", &json!({"order_id": "A-1", "amount": amount}).to_string())
        .map_err(|why| anyhow!(why))?;
    let row = match order {
        None => Value::Null,
        Some((total, days, refunded)) => Value::record([
            ("id", "A-1".into()),
            ("total", Value::Decimal(format!("{total}.00").parse()?)),
            ("delivered_at", Value::Timestamp(at(NOW - days * 86_400)?.into())),
            ("refunded", Value::Bool(refunded)),
        ]),
    };
    let caller = Value::record([("customer_id", "C-1".into())]);
    let context = Context { caller, now: at(NOW)?, run: "run".into(), proposal: None };
    let (proposal, mut rows) = (Admitted { action: "refund".into(), args }, Rows::default());
    let case = Case { policy, proposal: &proposal, context: &context };
    let Some(Fetch::Rows(lookups)) = case.lacks(Facts::Fetched(&rows, &Bodies::default())) else {
        bail!("it asked for no fact")
    };
    rows.insert(&lookups[0], Ok(Vec::from_iter(Some(row).filter(|row| !row.is_null()))));
    Ok(Ours { proposal, context, rows })
}

fn theirs((order, amount): (Order, i64)) -> Result<Request> {
    let mut context = json!({"amount": amount * 100, "now": NOW});
    if let Some((total, days, refunded)) = order {
        context["order"] = json!({"total": total * 100, "delivered_at": NOW - days * 86_400, "refunded": refunded});
    }
    let [caller, action, order] =
        [r#"Customer::"C-1""#, r#"Action::"refund""#, r#"Order::"A-1""#].map(str::parse);
    Ok(Request::new(caller?, action?, order?, CedarContext::from_json_value(context, None)?, None)?)
}

fn main() -> Result<()> {
    let (policy, rules, authorizer, entities) =
        (policy()?, CEDAR.parse::<PolicySet>()?, Authorizer::new(), Entities::empty());
    let (bodies, usage, history) = (Bodies::default(), Usage::default(), Default::default());
    let decide = |Ours { proposal, context, rows }: &Ours| {
        let known = Known {
            facts: Facts::Fetched(rows, &bodies),
            usage: &usage,
            history: &history,
            oversight: Oversight::Nobody,
        };
        let decision =
            proviso_policy::decide(black_box(Case { policy: &policy, proposal, context }), known);
        black_box(decision).is_ok_and(|decision| matches!(decision.verdict, Verdict::Apply { .. }))
    };
    let authorize = |request: &Request| {
        black_box(authorizer.is_authorized(black_box(request), &rules, &entities)).decision()
            == Decision::Allow
    };
    for (number, case) in CASES.into_iter().enumerate() {
        let answers = [decide(&ours(&policy, case)?), authorize(&theirs(case)?)];
        ensure!(answers == [number == 0; 2], "case {number} gave {answers:?}");
    }

    let request = theirs(CASES[0])?;
    let mut decide = |count| {
        let ours = ours(&policy, CASES[0])?;
        ensure!((0..count).all(|_| decide(&ours)), "a decision changed");
        Ok(())
    };
    let mut authorize = |count| {
        ensure!((0..count).all(|_| authorize(&request)), "a decision changed");
        anyhow::Ok(())
    };
    let [ours, cedar] = measure::side_by_side(21, 20_000, [&mut decide, &mut authorize])?;
    let round = |figure: f64| (figure * 1e3).round() / 1e3;
    println!(
        "{}",
        json!({"cedar_vs_decide": round(cedar / ours), "decide_us": round(ours * 1e6), "cedar_us": round(cedar * 1e6)})
    );
    Ok(())
}
