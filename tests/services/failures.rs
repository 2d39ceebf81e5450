//! What a failed request frees, and what a person may say of one that is in doubt.

use serde_json::{Value, json};

use super::{POST, project, resolve, status};
use crate::support::service::Service;
use crate::support::stripe::{Fate, Stripe};
use crate::support::till::{outbox, refund, till};
use crate::support::{each, has, line};

const CREDIT: &str = "[[actions.a.effects]]\nsql = \"INSERT INTO notes VALUES ('credit')\"\n";
const UNDO: &str = "on_failure = 'DELETE FROM notes'";
const CONSOLE: &str = "on_failure = \"INSERT INTO notes VALUES ('voucher')\"";
const LIMITS: [(&str, &str); 2] = [
    ("once_per = '1'", "duplicate"),
    ("budgets = [{ id = 'ONE', max = 1, window = '24h' }]", "rejected"),
];

fn twice(format: u8, action: &str) -> Value {
    let service = Service::start(|_| status(400));
    let project = project(&service, action);
    project.edit("proviso.toml", "format = 1", &format!("format = {format}"));
    each(&json!(project.apply(&[&*line("a", json!({})); 2])), "outcome")
}

#[test]
fn a_failure_frees_nothing_while_sql_may_have_stayed_done() {
    for (limit, refusal) in LIMITS {
        for (format, action) in [
            (1, format!("{CREDIT}{POST}")),
            (2, format!("{CREDIT}{POST}")),
            (2, format!("{POST}{CONSOLE}")),
            (1, format!("free_on_failure = false\n{CREDIT}{POST}{UNDO}")),
        ] {
            let outcomes = twice(format, &format!("{limit}\n{action}"));
            assert_eq!(outcomes, json!(["failed", refusal]), "{format} {action}");
        }
    }
}

#[test]
fn it_frees_all_if_there_is_no_sql_or_the_author_says_that_it_is_undone() {
    for (limit, _) in LIMITS {
        for (format, action) in [
            (2, POST.to_owned()),
            (2, format!("free_on_failure = true\n{CREDIT}{POST}{UNDO}")),
            (1, format!("{CREDIT}{POST}{UNDO}")),
        ] {
            let outcomes = twice(format, &format!("{limit}\n{action}"));
            assert_eq!(outcomes, json!(["failed", "failed"]), "{format} {action}");
        }
    }
}

#[test]
fn the_lock_file_notices_a_failure_that_frees_more() {
    let service = Service::answering([]);
    for settle in ["", UNDO] {
        let project = project(
            &service,
            &format!("free_on_failure = false\nonce_per = '1'\n{CREDIT}{POST}{settle}"),
        );
        project.cli(&["inspect", "--lock"]).exits(0);
        project.edit("proviso.toml", "= false", "= true");
        project.cli(&["inspect", "--locked"]).exits(1).says("a failure");
    }
}

#[test]
fn a_request_is_not_resolved_against_its_own_answer() {
    let stripe = Stripe::new(&[Fate::Unanswered]);
    let till = till(&stripe);
    till.edit("proviso.toml", "idempotency_header", "# idempotency_header");
    let proposal = refund(&till, 1, "10");
    let [paid, failed] =
        ["succeeded", "failed"].map(|status| json!({"id": "re_1", "status": status}).to_string());
    resolve(&till, &proposal, &["--applied", "--response", &failed])
        .exits(2)
        .says("fails `success_if`");
    resolve(&till, &proposal, &["--failed", "--response", &paid])
        .exits(2)
        .says("passes `success_if`");
    has(&outbox(&till)[0]["state"], "in-doubt");
    assert_eq!(
        resolve(&till, &proposal, &["--applied", "--response", &paid]).exits(0).json()["result"],
        "re_1"
    );
}

#[test]
fn an_answer_that_depends_on_its_status_is_left_to_the_person() {
    let service = Service::answering([]);
    let test =
        "returns.fields.ok = 'bool'\nsuccess_if = 'response.status == 201 && response.body.ok'";
    let project = project(&service, &format!("{POST}{test}"));
    let proposal = project.propose("a", json!({}));
    resolve(&project, &proposal, &["--applied", "--response", r#"{"ok":false}"#]).exits(2);
    resolve(&project, &proposal, &["--applied", "--response", r#"{"ok":true}"#]).exits(0);
}
