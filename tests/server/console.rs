//! The console's guards, without a browser. tests/server/browser has the rest.

use regex::Regex;
use serde_json::json;

use super::{Desk, run_of, text};
use crate::support::node::{Call, Reply};

const FORM: &str = "application/x-www-form-urlencoded";

impl Desk {
    fn signing_in(&self, token: &str) -> Call {
        self.node.call("POST", "/console/sign-in").body(FORM, format!("token={token}"))
    }

    /// Gives the cookie.
    pub(super) fn sign_in(&self, token: &str) -> String {
        cookie(self.signing_in(token)).split(';').next().unwrap().to_owned()
    }

    pub(super) fn page(&self, method: &str, cookie: &str, path: &str) -> Call {
        self.node
            .call(method, &format!("/console/{path}"))
            .header("cookie", &format!("a=b; {cookie}"))
    }

    fn csrf(&self, cookie: &str) -> String {
        field(&self.node.call("GET", "/console").header("cookie", cookie).send().is(200), "csrf")
    }

    fn submit(&self, cookie: &str, path: &str, fields: &str) -> Reply {
        let fields = format!("csrf={}&{fields}", self.csrf(cookie));
        self.page("POST", cookie, &format!("agents/desk/{path}")).body(FORM, fields).send()
    }
}

fn cookie(call: Call) -> String {
    call.send().is(303).headers["set-cookie"].to_str().unwrap().to_owned()
}

fn field(page: &Reply, name: &str) -> String {
    Regex::new(&format!(r#"name="{name}" value="(\w+)""#)).unwrap().captures(&page.text).unwrap()[1]
        .to_owned()
}

#[track_caller]
fn shows(page: &Reply, words: &str) {
    assert!(page.headers["content-type"].to_str().unwrap().starts_with("text/html"), "{page:?}");
    assert!(page.text.contains(words), "no `{words}` in {}", page.text);
}

#[test]
fn every_page_needs_a_token_with_its_role_and_scope() {
    let desk = Desk::with_other();
    let (held, doubted) = (text(&desk.pay(60)["id"]), desk.in_doubt());
    let (run, stranger) =
        (format!("runs/{}", run_of(&held)), desk.sign_in(&desk.other_token("approve,audit")));
    let (approver, auditor) = (&desk.sign_in(&desk.approver), &desk.sign_in(&desk.auditor));
    for (tab, right, wrong) in [
        ("holds", approver, auditor),
        (&format!("holds/{held}"), approver, auditor),
        ("outbox", approver, auditor),
        (&format!("outbox/{doubted}"), approver, auditor),
        ("runs", auditor, approver),
        (&run, auditor, approver),
        (&format!("{run}/entries/1"), auditor, approver),
        ("reach", auditor, approver),
    ] {
        let get = |cookie: &str| desk.page("GET", cookie, &format!("agents/desk/{tab}")).send();
        for nobody in [String::new(), format!("proviso_session={}", desk.approver)] {
            assert!(
                get(&nobody).is(303).headers["location"]
                    .to_str()
                    .unwrap()
                    .starts_with("/console/sign-in?next=")
            );
        }
        get(wrong).is(403);
        get(&stranger).is(404);
        let policy = &get(right).is(200).headers["content-security-policy"];
        assert!(policy.to_str().unwrap().starts_with("default-src 'none'"));
    }
    // An approver sees only what has waited for someone, and only of their own agent.
    desk.page("GET", approver, &format!("agents/desk/holds/{}", text(&desk.pay(1)["id"])))
        .send()
        .is(404);
    desk.page("GET", &stranger, &format!("agents/other/holds/{held}")).send().is(404);
    desk.submit(approver, "pause", "paused=true").is(403);
}

#[test]
fn a_form_acts_only_from_its_own_session_and_site() {
    let desk = Desk::new();
    let id = text(&desk.pay(60)["id"]);
    let (approver, auditor) = (
        desk.sign_in(&desk.project.token("staff", "approve,operate")),
        desk.sign_in(&desk.auditor),
    );
    let (own, auditors) = (desk.csrf(&approver), desk.csrf(&auditor));
    let post = |cookie: &str, path: &str, csrf: &str| {
        desk.page("POST", cookie, &format!("agents/desk/{path}"))
            .body(FORM, format!("csrf={csrf}&decision=approve&paused=true"))
    };
    for path in [&format!("holds/{id}"), &format!("outbox/{id}"), "pause"] {
        assert_eq!(post("", path, &own).send().is(303).headers["location"], "/console/sign-in");
        post(&approver, path, "").send().is(403);
        post(&approver, path, &auditors).send().is(403);
        post(&auditor, path, &auditors).send().is(403);
        post(&approver, path, &own).header("sec-fetch-site", "same-site").send().is(403);
    }
    desk.page("POST", &approver, "sign-out").body(FORM, "csrf=").send().is(403);
    assert_eq!(desk.fetch(&id)["outcome"], "held");
    post(&approver, &format!("holds/{id}"), &own).send().is(303);
    assert_eq!(desk.fetch(&id)["outcome"], "applied");
}

#[test]
fn signing_in_sets_a_guarded_cookie() {
    let desk = Desk::new();
    let plain = cookie(desk.signing_in(&desk.approver));
    assert!(plain.ends_with("; HttpOnly; SameSite=Lax") && !plain.contains(&desk.approver[8..]));
    assert!(
        cookie(desk.signing_in(&desk.approver).header("origin", "https://localhost"))
            .ends_with("; Secure")
    );
    for (call, status) in [
        (desk.signing_in("wrong"), 401),
        (desk.signing_in(&"x".repeat(9000)), 422),
        (desk.signing_in(&desk.runner), 403),
        (desk.signing_in(&desk.approver).header("sec-fetch-site", "cross-site"), 403),
    ] {
        assert!(!call.send().is(status).headers.contains_key("set-cookie"));
    }
    for (next, location) in [
        ("/console/agents/desk/holds", "/console/agents/desk/holds"),
        ("//example.com", "/console"),
    ] {
        assert_eq!(
            desk.signing_in(&format!("{}&next={next}", desk.approver)).send().headers["location"],
            location
        );
    }
}

#[test]
fn a_session_ends_on_every_node_at_sign_out() {
    let desk = Desk::new();
    let (cookie, second) = (desk.sign_in(&desk.approver), desk.project.serve(&[]));
    let at_the_second = || second.call("GET", "/console").header("cookie", &cookie).send().status;
    assert_eq!(at_the_second(), 200);
    desk.page("POST", &cookie, "sign-out")
        .body(FORM, format!("csrf={}", desk.csrf(&cookie)))
        .send()
        .is(303);
    assert_eq!(at_the_second(), 303);
}

#[test]
fn a_second_click_is_no_error_and_a_lost_race_keeps_the_note() {
    let desk = Desk::new();
    let (path, own) =
        (format!("holds/{}", text(&desk.pay(60)["id"])), desk.sign_in(&desk.approver));
    for _ in 0..2 {
        desk.submit(&own, &path, "decision=approve").is(303);
    }
    let late = desk
        .submit(
            &desk.sign_in(&desk.project.token("colleague", "approve")),
            &path,
            "decision=deny&note=Looks+wrong",
        )
        .is(409);
    for words in ["It had been decided already", "approved by <bdi>approver", "Looks wrong"] {
        shows(&late, words);
    }
    assert_eq!(desk.payments(), json!([["60.00"]]));
}

#[test]
fn a_slow_service_does_not_keep_the_approver_and_its_refusal_is_shown() {
    let desk = Desk::with(&[], |project| {
        project.edit("proviso.toml", "[actions.notify]", "[actions.notify]\nhold_if = 'true'")
    });
    let (id, cookie) = (
        text(&desk.apply("notify", json!({})).ok()["proposals"][0]["id"]),
        desk.sign_in(&desk.approver),
    );
    let page = || desk.page("GET", &cookie, &format!("agents/desk/holds/{id}")).send();
    desk.service.open(false);
    desk.service.status.store(400, super::SeqCst);
    desk.submit(&cookie, &format!("holds/{id}"), "decision=approve").is(303);
    desk.service.wait_for_calls(1);
    shows(&page(), "The service has not confirmed it yet");
    desk.service.open(true);
    super::until("it has failed", || (desk.fetch(&id)["outcome"] == "failed").then_some(()));
    shows(&page(), "The service said");
}

#[test]
fn the_outbox_asks_for_the_answer_and_refuses_one_that_contradicts_the_button() {
    let answer = ", returns.fields = { id = 'string', sent = 'bool' }, success_if = 'response.body.sent', \
                  on_success = 'INSERT INTO payments (memo) VALUES (${response.body.id})', json = {";
    let desk = Desk::with(&[], |project| project.edit("proviso.toml", ", json = {", answer));
    let (path, cookie) = (format!("outbox/{}", desk.in_doubt()), desk.sign_in(&desk.approver));
    let seen = field(&desk.page("GET", &cookie, &format!("agents/desk/{path}")).send(), "seen");
    let submit = |fields: &str| desk.submit(&cookie, &path, &format!("seen={seen}&{fields}"));
    shows(&submit("decision=applied").is(422), "Fill in “id”");
    shows(
        &submit("decision=applied&answer.id=L-1&answer.sent=false").is(409),
        "says that the request failed",
    );
    shows(
        &submit("decision=failed&answer.id=L-1&answer.sent=true").is(409),
        "says that the request was applied",
    );
    shows(&desk.submit(&cookie, &path, "seen=other&decision=failed").is(422), "has moved on");
    submit("decision=applied&answer.id=L-1&answer.sent=true").is(303);
    assert_eq!(desk.project.rows("SELECT memo FROM payments"), json!([["L-1"]]));
}

#[test]
fn sqlite_two_forms_for_one_request_do_not_settle_the_next_as_well() {
    let second = "effects = [{ service = 'post', method = 'POST', path = '/first' }, { service";
    let desk =
        Desk::with(&[], |project| project.edit("proviso.toml", "effects = [{ service", second));
    let (id, cookie) = (desk.in_doubt(), desk.sign_in(&desk.approver));
    let path = format!("outbox/{id}");
    let seen = field(&desk.page("GET", &cookie, &format!("agents/desk/{path}")).send(), "seen");
    let submit = || desk.submit(&cookie, &path, &format!("seen={seen}&decision=applied"));

    // While the database is locked, each form finds the row as it was drawn.
    let lock = desk.project.db();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    std::thread::scope(|threads| {
        threads.spawn(submit);
        threads.spawn(submit);
        std::thread::sleep(std::time::Duration::from_millis(500));
        lock.execute_batch("COMMIT").unwrap();
    });
    let entries = desk.project.cli(&["show", &id[..23], "--json"]).json()["entries"].take();
    let decisions = entries.as_array().unwrap().iter().filter(|entry| entry["kind"] == "decision");
    assert_eq!(decisions.count(), 1);
}

#[test]
fn every_error_is_a_page_with_a_way_on() {
    let desk = Desk::new();
    let (cookie, id) = (desk.sign_in(&desk.auditor), text(&desk.pay(1)["id"]));
    let get = |path: &str| desk.page("GET", &cookie, path).send();
    for (path, status) in [
        ("nothing", 404),
        ("agents/desk/runs?limit=abc", 400),
        ("agents/desk/runs?since=soon", 422),
        ("agents/desk/runs/x", 404),
        ("sign-out", 405),
    ] {
        shows(&get(path).is(status), r#"href="/console""#);
    }
    get("").is(303);
    assert!(
        get(&format!("agents/desk/runs/{id}")).is(303).headers["location"]
            .to_str()
            .unwrap()
            .ends_with("#proposal-1")
    );
    shows(&get(&format!("agents/desk/runs?q={}", "語".repeat(100))).is(200), "No runs match");
}
