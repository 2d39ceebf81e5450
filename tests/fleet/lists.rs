//! Filtering runs, holds and the outbox.

use proviso::{Host, Request};
use serde_json::{Value, json};

use super::{add_mail, refund, shop, text};
use crate::support::dice::Dice;
use crate::support::service::{Answer, Service};
use crate::support::{each, line};

#[test]
fn the_command_line_filters_all_three() {
    let (shop, service) = (shop(), Service::start(|_| Some(Answer::new(500, json!({})))));
    add_mail(&shop, &service.url());
    shop.apply(&[&refund(1, 110), &refund(2, 200)]);
    let middle = jiff::Timestamp::now().to_string();
    shop.apply_with(
        &[&refund(3, 110), &refund(4, 120), &line("mail", json!({}))],
        &["--caller", "user=u2"],
    );
    let users = |command: &str, key: &str, flags: &str| {
        let listed = shop.json(&Vec::from_iter([command].into_iter().chain(flags.split(' '))));
        Vec::from_iter(
            listed[key].as_array().unwrap().iter().map(|item| text(&item["caller"]["user"])),
        )
        .join(" ")
    };
    for (flags, runs, holds, outbox) in [
        ("--caller user=u2", "u2", "u2 u2", "u2"),
        ("--action mail", "u2", "", "u2"),
        ("--outcome rejected", "u1", "", ""),
        ("--arg amount=110", "u2 u1", "u1 u2", ""),
        ("--arg amount=110.0 --arg order=3", "u2", "u2", ""),
        ("--arg order=1 --outcome rejected", "", "", ""),
        (&format!("--since {middle}"), "u2", "u2 u2", "u2"),
        (&format!("--until {middle}"), "u1", "u1", ""),
    ] {
        assert_eq!(
            [
                users("log", "runs", flags),
                users("holds", "holds", flags),
                users("outbox", "outbox", flags)
            ],
            [runs, holds, outbox],
            "{flags}"
        );
    }
}

/// Against a plain search of what was proposed, with enough runs to pass an index's batch.
#[test]
fn pages_of_any_filter_have_just_what_matches_in_order() {
    let (shop, mut dice) = (shop(), Dice(16));
    shop.edit("proviso.toml", "max = 300", "max = 1e9");
    shop.edit("proviso.toml", "once_per = \"args.order\"", "");
    let mut made = Vec::new();
    crate::support::node::RUNTIME.block_on(async {
        let host = Host::open(shop.path("")).await.unwrap();
        for _ in 0..200 {
            let user = format!("u{}", dice.below(3));
            let lines = Vec::from_iter(
                (0..=dice.below(3))
                    .map(|_| refund(dice.pick(&[1, 2, 3, 4]), dice.pick(&[10, 120, 200]))),
            );
            let run = host
                .apply(Request::default().caller("user", &user), &lines.join("\n"))
                .await
                .unwrap();
            made.extend(run.proposals.into_iter().map(|proposal| (user.clone(), proposal)));
        }
    });
    let (token, node) = (shop.token("staff", "approve,audit"), shop.serve(&[]));
    let all = |list: &str, key: &str, query: &str| {
        let (mut ids, mut cursor) = (Vec::<Value>::new(), String::new());
        loop {
            let page =
                node.get(&token, &format!("/v1/agents/shop/{list}?limit=7{query}{cursor}")).ok();
            ids.extend(each(&page["items"], key).as_array().unwrap().clone());
            let Some(next) = page["next"].as_str() else { return ids };
            cursor = format!("&cursor={next}");
        }
    };
    for choice in 0..8 {
        let conditions = [(1, "&caller=user=u1"), (2, "&arg=order=2"), (4, "&outcome=held")];
        let query = String::from_iter(
            conditions.iter().filter(|(bit, _)| choice & bit != 0).map(|(_, condition)| *condition),
        );
        let wanted = made.iter().filter(|(user, proposal)| {
            (choice & 1 == 0 || user == "u1") && (choice & 2 == 0 || proposal.args["order"] == 2)
        });
        let is_held = |proposal: &&proviso::Proposal| proposal.outcome == proviso::Outcome::Held;
        let wanted = Vec::from_iter(
            wanted
                .map(|(_, proposal)| proposal)
                .filter(|proposal| choice & 4 == 0 || is_held(proposal)),
        );
        let mut runs = Vec::from_iter(
            wanted.iter().rev().map(|proposal| proposal.id.split('.').next().unwrap()),
        );
        runs.dedup();
        assert!(runs.len() > 7);
        assert_eq!(all("runs", "run", &query), runs, "{query}");
        assert_eq!(
            all("holds", "id", &query),
            Vec::from_iter(wanted.into_iter().filter(is_held).map(|proposal| &*proposal.id)),
            "{query}"
        );
    }
    node.get(&token, "/v1/agents/shop/runs?caller=u1").problem(422, "KEY=VALUE");
}
