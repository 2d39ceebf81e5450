//! A request that reads the answer to an earlier one.

use serde_json::json;

use crate::support::service::{Answer, Service};
use crate::support::{Project, has};

const MANIFEST: &str = r#"
    consts.kind = "photo"
    [actions.attach]
    args.name = "string"
    hold_if = "args.name == 'held'"
    [[actions.attach.effects]]
    name = "made"
    service = "docs"
    method = "POST"
    path = "/documents"
    returns.fields = { id = { type = "string", optional = true }, version = { type = "string", header = "ETag" } }
    [[actions.attach.effects]]
    service = "docs"
    method = "PUT"
    path = "/documents/${made.id}/files/${args.name}"
    headers.If-Match = "${made.version}"
    json.kind = "${consts.kind}""#;

fn made(id: Option<&str>) -> Option<Answer> {
    Some(Answer::new(201, json!({"id": id})).header("ETag", "\"v1\""))
}

fn docs(answers: Vec<Option<Answer>>) -> (Service, Project) {
    let service = Service::answering(answers);
    let project = Project::new("", &format!("services.docs.url = '{}'\n{MANIFEST}", service.url()));
    (service, project)
}

#[test]
fn an_approver_sees_the_template_and_the_service_gets_the_values() {
    let (service, project) = docs(vec![made(Some("d/1")), Some(Answer::new(200, json!({})))]);
    let held = project.propose("attach", json!({"name": "held"}));
    project
        .cli(&["holds"])
        .says("PUT /documents/${made.id}/files/held")
        .says("If-Match: ${made.version}");
    project
        .cli(&["approve", held["id"].as_str().unwrap(), "--by", "boss"])
        .exits(0)
        .says("applied");
    assert_eq!(service.lines(), ["POST /documents", "PUT /documents/d%2F1/files/held"]);
    assert_eq!(service.seen()[1].headers["if-match"], "\"v1\"");
    project.cli(&["replay", "last"]).exits(0);
}

#[test]
fn one_that_cannot_be_planned_fails_and_is_not_sent() {
    let (service, project) = docs(vec![made(None)]);
    let proposal = project.propose("attach", json!({"name": "a"}));
    assert_eq!(proposal["outcome"], "failed");
    has(&proposal["reason"], "`made.id` is null, after 1 of its 2 requests had succeeded");
    assert_eq!(service.seen().len(), 1);
}

/// The first answer is lost, so a person gives it, and another process goes on from there.
#[test]
fn it_is_planned_later_only_under_the_policy_that_passed_it() {
    let (service, project) = docs(vec![None, Some(Answer::new(200, json!({})))]);
    project.edit("proviso.toml", "\"${made.version}\"", "'*'");
    let id = project.propose("attach", json!({"name": "a"}))["id"].take();
    project.edit("proviso.toml", "photo", "script");
    let resolve = [
        "outbox",
        "resolve",
        id.as_str().unwrap(),
        "--by",
        "boss",
        "--applied",
        "--response",
        r#"{"id": "7"}"#,
    ];
    project.cli(&resolve).says("waits for one that does");
    assert_eq!(service.seen().len(), 1);

    project.edit("proviso.toml", "script", "photo");
    project.cli(&["outbox", "deliver"]).exits(0).says("applied");
    assert_eq!(service.lines(), ["POST /documents", "PUT /documents/7/files/a"]);
    assert_eq!(service.seen()[1].body, r#"{"kind":"photo"}"#);
}

#[test]
fn a_value_cannot_add_a_header_or_replace_a_secret() {
    let (service, project) = docs(Vec::new());
    project.edit(
        "proviso.toml",
        "path = \"/documents\"",
        "path = '/documents'\nheaders.X-Name = '${args.name}'",
    );
    has(
        &project.propose("attach", json!({"name": "a\r\nX-Admin: 1"}))["reason"],
        "a character that a header cannot carry",
    );
    assert_eq!(service.seen().len(), 0);
    project.edit(
        "proviso.toml",
        "consts.kind =",
        "services.docs.headers.x-name.env = 'KEY'\nconsts.kind =",
    );
    project.cli(&["check"]).exits(2).says("sets `X-Name` itself");
}
