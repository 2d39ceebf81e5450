//! Tokens, roles and scopes.

use regex::Regex;
use serde_json::json;

use super::{Desk, at, proposing, run_of, text};
use crate::support::node::until;
use crate::support::{Project, each, root};

/// Each route, and the roles that may use it.
const ROUTES: &[(&str, &str, &str)] = &[
    ("GET", "/metrics", "audit metrics"),
    ("GET", "/v1/agents", "run approve audit operate"),
    ("PUT", "/v1/agents/{agent}/component", "deploy"),
    ("GET", "/v1/agents/{agent}/holds", "approve"),
    ("POST", "/v1/agents/{agent}/holds/{id}/approve", "approve"),
    ("POST", "/v1/agents/{agent}/holds/{id}/confirm", "run"),
    ("POST", "/v1/agents/{agent}/holds/{id}/decline", "run"),
    ("POST", "/v1/agents/{agent}/holds/{id}/deny", "approve"),
    ("GET", "/v1/agents/{agent}/outbox", "approve"),
    ("POST", "/v1/agents/{agent}/outbox/{id}/resolve", "approve"),
    ("POST", "/v1/agents/{agent}/pause", "operate"),
    ("POST", "/v1/agents/{agent}/proposals", "run"),
    ("GET", "/v1/agents/{agent}/reach", "audit"),
    ("POST", "/v1/agents/{agent}/resume", "operate"),
    ("POST", "/v1/agents/{agent}/rollback", "operate deploy"),
    ("GET", "/v1/agents/{agent}/runs", "audit"),
    ("POST", "/v1/agents/{agent}/runs", "run"),
    ("GET", "/v1/agents/{agent}/runs/{id}", "run audit"),
    ("GET", "/v1/agents/{agent}/runs/{id}/entries", "audit"),
];

#[test]
fn every_route_needs_a_token_with_its_role_and_scope() {
    const ROLES: [&str; 6] = ["run", "approve", "audit", "operate", "deploy", "metrics"];
    let desk = Desk::with_other();
    desk.project.edit("proviso.toml", "[agent]", "[agent]\ndeploy = true");
    desk.node.signal(rustix::process::Signal::HUP);
    until("both have reloaded", || {
        (desk.node.log().matches("reloaded").count() == 2).then_some(())
    });
    let (stranger, forged) = (desk.other_token(&ROLES.join(",")), format!("proviso_{:064}", 0));
    let (tokens, cookie) =
        (ROLES.map(|role| (role, desk.project.token(role, role))), desk.sign_in(&desk.auditor));
    for (method, route, roles) in ROUTES {
        let call = || {
            desk.node
                .call(method, &route.replace("{agent}", "desk").replace("{id}", "x"))
                .json("{}")
        };
        let bare = call().send();
        bare.problem(401, "Authorization: Bearer");
        assert_eq!(bare.headers["www-authenticate"], "Bearer");
        call().bearer(&forged).send().problem(401, "not known");
        call().header("cookie", &cookie).send().problem(401, "Bearer");
        for (role, token) in &tokens {
            let reply = call().bearer(token).send();
            match roles.contains(role) {
                true => {
                    assert!(matches!(reply.status, 200 | 404 | 409 | 422), "{route}: {reply:?}")
                }
                false => drop(reply.problem(403, "needs a token with the role")),
            }
        }
        if route.contains("{agent}") {
            call()
                .bearer(&stranger)
                .send()
                .problem(404, "no agent `desk` that this token is good for");
        }
    }
    desk.node.get(&forged, "/v1/agents/nobody/runs").problem(401, "not known");
    assert_eq!(
        each(&desk.node.get(&stranger, "/v1/agents").ok()["items"], "name"),
        json!(["other"])
    );
}

#[test]
fn the_router_and_the_document_have_just_those_routes_and_the_probes() {
    let document = Desk::new().node.call("GET", "/openapi.json").send().ok();
    let mut documented = Vec::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in
            item.as_object().unwrap().iter().filter(|(key, _)| *key != "parameters")
        {
            match operation.get("security") {
                Some(_) => documented.push(format!("{} {path}", method.to_uppercase())),
                None => assert!(["/healthz", "/readyz"].contains(&path.as_str()), "{path} is open"),
            }
        }
    }
    assert_eq!(
        documented,
        ROUTES.iter().map(|(method, path, _)| format!("{method} {path}")).collect::<Vec<_>>()
    );

    let router = std::fs::read_to_string(root().join("host/src/server/api/mod.rs")).unwrap();
    for route in Regex::new(r#""(/[^"]*)""#).unwrap().captures_iter(&router) {
        assert!(
            document["paths"].get(&route[1]).is_some() || &route[1] == "/openapi.json",
            "{}",
            &route[1]
        );
    }
}

#[test]
fn whoever_started_a_run_cannot_decide_it() {
    let mut desk = Desk::new();
    desk.runner = desk.project.token("both", "run,approve");
    let second_token = desk.project.token("Both", "approve");
    let (held, doubted) = (text(&desk.pay(60)["id"]), desk.in_doubt());
    for token in [&desk.runner, &second_token] {
        for verb in ["approve", "deny"] {
            desk.node
                .post(token, &at(&format!("holds/{held}/{verb}")), "{}")
                .problem(403, "someone else");
        }
        let resolve = at(&format!("outbox/{doubted}/resolve"));
        desk.node.post(token, &resolve, json!({"outcome": "failed"})).problem(403, "someone else");
    }
    assert_eq!(desk.fetch(&held)["outcome"], "held");
    assert_eq!(desk.fetch(&doubted)["outcome"], "pending");
}

#[test]
fn agents_that_share_a_database_see_nothing_of_each_other() {
    let desk = Desk::with_other();
    let (token, held) = (desk.other_token("run,approve,audit"), text(&desk.pay(60)["id"]));
    let other = |path: &str| format!("/v1/agents/other/{path}");
    // The ledger then has the other's name in a run that is not its own.
    desk.apply("pay", json!({"name": "other"})).ok();
    for list in ["runs", "holds"] {
        assert_eq!(desk.node.get(&token, &other(list)).ok()["items"], json!([]));
    }
    for path in [format!("runs/{}", run_of(&held)), format!("runs/{}/entries", run_of(&held))] {
        desk.node.get(&token, &other(&path)).problem(404, "`other` has no run");
    }
    desk.node
        .post(&token, &other(&format!("holds/{held}/approve")), "{}")
        .problem(404, "has no proposal");
    let own =
        desk.node.post(&token, &other("proposals"), proposing("pay", json!({"amount": 1}))).ok();
    assert_eq!(
        each(&desk.node.get(&token, &other("runs")).ok()["items"], "run"),
        json!([own["run"]])
    );
}

#[test]
fn a_token_is_kept_as_a_hash_and_ends_on_every_node_when_revoked() {
    let desk = Desk::new();
    let (second_node, newer) = (desk.project.serve(&[]), desk.project.token("app", "run"));
    let listed = desk.project.cli(&["token", "list", "--json"]).exits(0).json();
    assert_eq!(each(&listed["tokens"], "name"), json!(["app", "approver", "auditor", "app"]));
    second_node.get(&desk.runner, "/v1/agents").ok();
    let kept = format!(
        "{listed}{}{}",
        desk.project.rows("SELECT * FROM proviso_tokens"),
        second_node.log()
    );
    assert!(!kept.contains(&desk.runner["proviso_".len()..]));

    desk.project.edit("proviso.toml", "args.amount != 13", "args.amont != 13");
    desk.project
        .cli(&["token", "revoke", &text(&listed["tokens"][0]["id"])])
        .exits(0)
        .says("revoked");
    for node in [&desk.node, &second_node] {
        node.get(&desk.runner, "/v1/agents").problem(401, "revoked");
        node.get(&newer, "/v1/agents").ok();
    }
    desk.project.cli(&["token", "revoke", "app"]).exits(0);
    desk.node.get(&newer, "/v1/agents").problem(401, "revoked");
}

#[test]
fn a_token_expires_and_its_console_session_with_it() {
    let desk = Desk::new();
    let token = desk
        .project
        .cli(&["token", "create", "temp", "--role", "audit", "--expires", "1h"])
        .exits(0)
        .out;
    let (token, listed) = (token.trim(), desk.project.cli(&["token", "list", "--json"]).json());
    let cookie = desk.sign_in(token);
    desk.page("GET", &cookie, "agents/desk/runs").send().is(200);
    desk.project.execute(&format!(
        "UPDATE proviso_tokens SET body = replace(body, '{}', '2020-01-01T00:00:00Z')",
        text(&listed["tokens"][3]["expires"])
    ));
    desk.node.get(token, "/v1/agents").problem(401, "expired");
    desk.page("GET", &cookie, "agents/desk/runs").send().is(303);
}

#[test]
fn mistakes_with_tokens_are_named() {
    let shop = Project::shop();
    shop.cli(&["token", "list"]).exits(0).says("no tokens");
    shop.cli(&["token", "create", "a"]).exits(2).says("--role");
    shop.cli(&["token", "create", "a", "--role", "admin"]).exits(2).says("run, approve, audit");
    shop.cli(&["token", "create", "a b", "--role", "run"]).exits(2).says("a token's name is");
    shop.cli(&["token", "create", "a", "--role", "run", "--agent", "*"])
        .exits(2)
        .says("`*` cannot be");
    shop.cli(&["token", "revoke", "nobody"]).exits(2).says("there is no token `nobody`");
}
