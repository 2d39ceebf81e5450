//! The console's guards, without a browser. tests/server/browser.py has the rest.

use regex::Regex;

use super::{Desk, run_of, text};
use crate::support::node::Call;

const FORM: &str = "application/x-www-form-urlencoded";

impl Desk {
    fn page(&self, method: &str, token: &str, path: &str) -> Call {
        self.node
            .call(method, &format!("/console/{path}"))
            .header("cookie", &format!("a=b; proviso_token={token}"))
    }

    fn csrf(&self, token: &str, tab: &str) -> String {
        let page = self.page("GET", token, &format!("agents/desk/{tab}")).send().is(200).text;
        Regex::new(r#"name="csrf" value="(\w+)""#).unwrap().captures(&page).unwrap()[1].to_owned()
    }
}

#[test]
fn every_page_needs_a_token_with_its_role_and_scope() {
    let desk = Desk::with_other();
    let (run, stranger) =
        (format!("runs/{}", run_of(&text(&desk.pay(60)["id"]))), desk.other_token("approve,audit"));
    let (approver, auditor) = (&desk.approver, &desk.auditor);
    for (tab, right, wrong) in [
        ("holds", approver, auditor),
        ("outbox", approver, auditor),
        ("runs", auditor, approver),
        (&run, auditor, approver),
        ("reach", auditor, approver),
    ] {
        let get = |token| desk.page("GET", token, &format!("agents/desk/{tab}")).send();
        assert_eq!(get("").is(303).headers["location"], "/console/sign-in");
        get(wrong).is(403);
        get(&desk.runner).is(403);
        get(&stranger).is(404);
        let policy = &get(right).is(200).headers["content-security-policy"];
        assert!(policy.to_str().unwrap().starts_with("default-src 'none'"));
    }
}

#[test]
fn a_form_acts_only_from_its_own_session_and_site() {
    let desk = Desk::new();
    let id = text(&desk.pay(60)["id"]);
    let (own, auditors) = (desk.csrf(&desk.approver, "holds"), desk.csrf(&desk.auditor, "runs"));
    let post = |token: &str, tab: &str, csrf: &str| {
        desk.page("POST", token, &format!("agents/desk/{tab}"))
            .body(FORM, format!("csrf={csrf}&id={id}&decision=approve"))
    };
    for tab in ["holds", "outbox"] {
        assert_eq!(post("", tab, &own).send().is(303).headers["location"], "/console/sign-in");
        post(&desk.approver, tab, "").send().is(403);
        post(&desk.approver, tab, &auditors).send().is(403);
        post(&desk.auditor, tab, &auditors).send().is(403);
        post(&desk.approver, tab, &own).header("sec-fetch-site", "same-site").send().is(403);
    }
    desk.page("POST", &desk.approver, "sign-out").body(FORM, "csrf=").send().is(403);
    assert_eq!(desk.fetch(&id)["outcome"], "held");
    post(&desk.approver, "holds", &own).send().is(303);
    assert_eq!(desk.fetch(&id)["outcome"], "applied");
}

#[test]
fn signing_in_sets_a_guarded_cookie() {
    let desk = Desk::new();
    let sign_in = |token: &str| {
        desk.node.call("POST", "/console/sign-in").body(FORM, format!("token={token}"))
    };
    let cookie =
        |call: Call| call.send().is(303).headers["set-cookie"].to_str().unwrap().to_owned();
    assert!(cookie(sign_in(&desk.approver)).ends_with("; HttpOnly; SameSite=Strict"));
    assert!(
        cookie(sign_in(&desk.approver).header("origin", "https://localhost")).ends_with("; Secure")
    );
    for (call, status) in [
        (sign_in("wrong"), 401),
        (sign_in(&"x".repeat(2000)), 422),
        (sign_in(&desk.runner), 403),
        (sign_in(&desk.approver).header("sec-fetch-site", "cross-site"), 403),
    ] {
        assert!(!call.send().is(status).headers.contains_key("set-cookie"));
    }
}
