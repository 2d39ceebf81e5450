//! Two approvers, and approvers of a group.

use proviso::{Approver, Host, Outcome};
use serde_json::json;

use super::{shop, text};
use crate::support::{Project, has};

fn needing(terms: &str) -> Project {
    let shop = shop();
    shop.edit("proviso.toml", "hold_if", &format!("{terms}\nhold_if"));
    shop
}

#[test]
fn two_different_members_of_the_group_have_to_approve() {
    let shop = needing("approvers = 2\napprover_group = 'finance'");
    let held = shop.refund("u1", 1, 120);
    let id = text(&held["id"]);
    let approve =
        |by: &str, group: &str| shop.cli(&["approve", id, "--by", by, "--group", group, "--json"]);
    approve("first", "sales").exits(2).says("needs an approver of the group `finance`");
    shop.cli(&["holds"]).exits(0).says("2 approvers").says("group    finance");
    assert_eq!(approve("first", "finance").exits(0).json()["outcome"], "held");
    approve(" First", "finance").exits(2).says("has approved");
    shop.cli(&["holds"]).exits(0).says("consent  first");
    let hold = shop.json(&["holds"])["holds"][0].take();
    assert_eq!(
        (&hold["needs"], &hold["consents"][0]["by"]),
        (&json!(["approver"]), &json!("first"))
    );
    assert_eq!(hold["why"], json!(["the amount (120.00) is more than 100"]));

    let member = shop
        .json(&["token", "create", "second", "--role", "approve", "--group", "finance"])["token"]
        .take();
    let (outsider, node, route) = (
        shop.token("third", "approve"),
        shop.serve(&[]),
        format!("/v1/agents/shop/holds/{id}/approve"),
    );
    node.post(&outsider, &route, "{}").problem(403, "group `finance`");
    assert_eq!(node.post(text(&member), &route, "{}").ok()["outcome"], "applied");
    shop.cli(&["replay", id]).exits(0).says("3 decisions");
}

#[tokio::test]
async fn one_person_cannot_be_two_by_racing() {
    let shop = needing("approvers = 2");
    let (host, id) = (
        Host::open(shop.path("")).await.unwrap(),
        text(&shop.refund("u1", 1, 120)["id"]).to_owned(),
    );
    let approvals = (0..16).map(|_| {
        let (host, id) = (host.clone(), id.clone());
        async move { host.approve(&id, Approver::new("eager")).await }
    });
    let outcomes = tokio::task::JoinSet::from_iter(approvals).join_all().await;
    assert!(
        outcomes.iter().flatten().all(|proposal| proposal.outcome == Outcome::Held),
        "{outcomes:?}"
    );
    assert_eq!(host.approve(&id, Approver::new("other")).await.unwrap().outcome, Outcome::Applied);
}

#[test]
fn the_stricter_of_the_old_terms_and_the_new_holds_and_the_lock_file_keeps_them() {
    let shop = needing("approvers = 2\napprover_group = 'finance'");
    let first = shop.refund("u1", 1, 120);
    shop.cli(&["inspect", "--lock"]).exits(0);
    shop.edit("proviso.toml", "approvers = 2\napprover_group = 'finance'", "");
    let changes = shop.cli(&["inspect", "--locked", "--json"]).exits(1).json()["changes"].take();
    has(&changes[0], "approver_group was dropped");
    has(&changes[1], "approvers was dropped");
    let second = shop.refund("u1", 2, 120);
    assert_eq!(shop.json(&["approve", text(&first["id"]), "--by", "a"])["outcome"], "held");
    shop.edit("proviso.toml", "hold_if", "approvers = 2\nhold_if");
    assert_eq!(shop.json(&["approve", text(&second["id"]), "--by", "a"])["outcome"], "held");

    let approve = |by, expect| json!({"approve": 1, "by": by, "expect": expect});
    let refund = |amount| json!({"action": "refund", "args": {"order": 1, "amount": amount}, "expect": "held"});
    let refused = |by, why| json!({"approve": 1, "by": by, "refused": why});
    let test = |steps| {
        shop.write("cases.jsonl", json!({"caller": {"user": "u"}, "steps": steps}).to_string());
        shop.cli(&["test"])
    };
    test(json!([
        refund(120),
        approve("a", "held"),
        refused("a", "already"),
        approve("b", "applied")
    ]))
    .exits(0);
    test(json!([refund(120), refused("a", "already")]))
        .exits(1)
        .says("expected a refusal, but it was held");
    test(json!([refund(120), refused("u", "already")])).exits(1).says("expected refusal `already`");
    test(json!([refund(120), {"approve": 1, "refused": "", "stage": "check"}]))
        .exits(2)
        .says("`stage` cannot go with `refused`");
    test(json!([refund(1), approve("a", "held")]))
        .exits(1)
        .says("step 1: expected held")
        .says("step 2:");
    shop.edit("proviso.toml", "hold_if = \"args.amount > 100\"", "");
    shop.cli(&["check"]).exits(2).says("nothing holds this action for an approver");
}
