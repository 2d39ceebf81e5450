//! An agent's reach, with the worst case first. It is read from the JSON of `inspect`, whose form is kept.

use askama::Template;
use axum::extract::Path;
use serde_json::{Value, json};

use super::page::{Frame, Shown, show};
use super::session::Session;
use super::text::{self, list, plain};
use crate::server::tokens::Role;

#[derive(Template)]
#[template(path = "reach.html")]
struct ReachPage {
    frame: Frame,
    actions: Vec<Action>,
    reads: Vec<Read>,
    exits: Vec<String>,
    in_full: String,
}

struct Action {
    name: String,
    bounds: Vec<Bound>,
    is_unbounded: bool,
    is_steerable: bool,
    /// Its checks, and the people and reviewers that it can wait for.
    guards: Vec<String>,
    changes: String,
}

/// The most of one amount.
struct Bound {
    of: String,
    /// Each limit in words, and whether there is none.
    limits: Vec<(String, bool)>,
}

struct Read {
    name: String,
    from: String,
    scope: &'static str,
    is_wide: bool,
}

impl ReachPage {
    fn unbounded(&self) -> usize {
        self.actions.iter().filter(|action| action.is_unbounded).count()
    }

    fn steerable(&self) -> usize {
        self.actions.iter().filter(|action| action.is_steerable).count()
    }
}

pub(super) async fn reach(session: Session, Path(agent): Path<String>) -> Shown {
    let grant = session.grant(&agent, Role::Audit)?;
    let reach = grant.agent.reach().await?;
    let (in_full, reach) = (reach.to_string(), json!(*reach));
    let mut actions = Vec::from_iter(list(&reach["actions"]).iter().map(Action::of));
    actions.sort_by_key(|action| (!action.is_unbounded, !action.is_steerable));
    let reads =
        list(&reach["queries"]).iter().chain(list(&reach["reports"])).map(Read::of).collect();
    let exit = |exit: &Value| {
        let when =
            if exit["checked"] == true { "once its checks pass" } else { "before any check" };
        format!("To {}, by {}, {when}", plain(&exit["to"]), text::label(&plain(&exit["by"])))
    };
    let exits = indexmap::IndexSet::<_>::from_iter(list(&reach["exits"]).iter().map(exit))
        .into_iter()
        .collect();
    show(&ReachPage {
        frame: Frame::new(&session, grant, "reach").await?,
        actions,
        reads,
        exits,
        in_full,
    })
}

impl Action {
    fn of(action: &Value) -> Self {
        let worst = &action["worst_case"];
        let amounts = text::fields(&worst["run"]["amounts"]).into_iter().map(|(name, _)| name);
        let bounds = amounts
            .chain(["proposals".to_owned()])
            .map(|amount| Bound::of(worst, &amount))
            .collect();
        let checks = match list(&action["checks"]).len() {
            0 => "No checks".to_owned(),
            1 => "1 check".to_owned(),
            count => format!("{count} checks"),
        };
        let approvers = action["approvers"]
            .as_u64()
            .map_or("an approver".to_owned(), |count| format!("{count} approvers"));
        let asks = [("hold_if", &*approvers), ("confirm_if", "the caller")].into_iter().filter_map(
            |(key, whom)| {
                Some(match action[key].as_str()? {
                    "true" => format!("Always asks {whom}"),
                    test => format!("Asks {whom} if {test}"),
                })
            },
        );
        let reviewers =
            list(&action["reviewers"]).iter().map(|name| format!("Reviewed by {}", plain(name)));
        let tables =
            action["writes"].as_object().into_iter().flatten().map(|(table, _)| table.clone());
        let changes = Vec::from_iter(tables.chain(
            list(&action["services"]).iter().map(|name| format!("service {}", plain(name))),
        ));
        Self {
            name: plain(&action["name"]),
            bounds,
            is_unbounded: !changes.is_empty() && !list(&worst["unbounded_over_time"]).is_empty(),
            is_steerable: action["steerable"] == true,
            guards: [checks].into_iter().chain(asks).chain(reviewers).collect(),
            changes: if changes.is_empty() { "nothing".to_owned() } else { changes.join(", ") },
        }
    }
}

impl Bound {
    fn of(worst: &Value, amount: &str) -> Self {
        let of_a_run = if amount == "proposals" {
            &worst["run"]["proposals"]
        } else {
            &worst["run"]["amounts"][amount]
        };
        let spans = [
            (&worst["proposal"][amount], "in a proposal"),
            (&worst["without_approval"][amount], "without approval"),
            (of_a_run, "in a run"),
        ];
        let (mut unbounded, mut limits) = (Vec::new(), Vec::new());
        for (bound, span) in spans {
            match bound.as_str() {
                Some("unbounded") => unbounded.push(span),
                bound => limits.extend(bound.map(|bound| (format!("{bound} {span}"), false))),
            }
        }
        let windows =
            list(&worst["windows"]).iter().filter(|window| window["of"] == amount).map(|window| {
                let per = window["per"].as_str().map(|per| {
                    format!(" for each {}", text::label(per.trim_start_matches("caller.")))
                });
                (
                    format!(
                        "{} {}{}",
                        plain(&window["max"]),
                        plain(&window["window"]),
                        per.unwrap_or_default()
                    ),
                    false,
                )
            });
        limits.extend(windows);
        unbounded.extend(
            list(&worst["unbounded_over_time"])
                .iter()
                .any(|name| name == amount)
                .then_some("over time"),
        );
        limits.extend(
            (!unbounded.is_empty()).then(|| (format!("unbounded {}", unbounded.join(", ")), true)),
        );
        Self { of: text::label(amount.trim_start_matches("args.")), limits }
    }
}

impl Read {
    fn of(read: &Value) -> Self {
        let service = read["service"].as_str().map(|name| format!("service {name}"));
        let scope = match read["scope"].as_str() {
            Some("caller") => "only the caller’s rows",
            Some("unproven") => "not shown to be only the caller’s",
            _ => "anyone’s rows",
        };
        let from =
            Vec::from_iter(list(&read["tables"]).iter().map(plain).chain(service)).join(", ");
        Self { name: plain(&read["name"]), from, scope, is_wide: read["scope"] != "caller" }
    }
}
