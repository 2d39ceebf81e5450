//! Queries, facts and reports that read from an HTTP API.

use std::sync::{Arc, Barrier};

use serde_json::{Value, json};

use crate::support::service::{Answer, Seen, Service};
use crate::support::{Project, Ran, each, has};

fn crm(
    answer: impl Fn(&Seen) -> Answer + Send + Sync + 'static,
    manifest: &str,
) -> (Service, Project) {
    let service = Service::start(move |seen| Some(answer(seen)));
    let project =
        Project::of_services(&format!("services.crm.url = '{}/v2'\n{manifest}", service.url()));
    (service, project)
}

fn ok(body: Value) -> Answer {
    Answer::new(200, body)
}

fn result(ran: Ran) -> Value {
    ran.exits(0).json()["result"].take()
}

#[test]
fn the_agent_gets_only_what_is_declared_and_only_once_the_checks_pass() {
    let body = json!({"data": {"first-name": "Ada", "@odata.etag": "e1", "joined": 1_938_870_000_250_i64, "ssn": "000"}});
    let (service, project) = crm(
        move |_| ok(body.clone()).header("ETag", "\"7\""),
        r#"[queries.customer]
        args = { id = "string", tags = { of = "string", optional = true } }
        checks = [{ id = "NOT_STAFF", require = "args.id != 'staff'", reason = "not that one" }]
        service = "crm"
        get = "/customers/${args.id}"
        query = { tag = "${args.tags}", full = true }
        at = "data"
        [queries.customer.returns.fields]
        name = { type = "string", json = "first-name" }
        tag = { type = "string", json = "@odata.etag" }
        version = { type = "string", header = "ETag" }
        joined = { type = "timestamp", unit = "ms" }"#,
    );
    let ask = |args: Value| json!(["query", "customer", args.to_string()]);
    let answers = project.answers(json!([
        ask(json!({"id": "a/b", "tags": ["x&y", "z"]})),
        ask(json!({"id": "staff"})),
        ask(json!({"id": "c"}))
    ]));
    assert_eq!(
        answers[0],
        json!({"name": "Ada", "tag": "e1", "version": "\"7\"", "joined": "2031-06-10T15:00:00.25Z"})
    );
    assert_eq!(answers[1], json!({"code": "rejected", "message": "not that one"}));
    project.cli(&["replay", "last", "--agent", &crate::support::guest("puppet")]).exits(0);
    assert_eq!(
        service.lines(),
        ["GET /v2/customers/a%2Fb?tag=x%26y&tag=z&full=true", "GET /v2/customers/c?full=true"]
    );
    assert!(project.path("proviso.db").exists());
    let exit = &project.cli(&["inspect", "--json"]).exits(0).json()["exits"][0];
    assert_eq!(
        [&exit["by"], &exit["data"], &exit["checked"]],
        [&json!("query customer"), &json!(["args.id", "args.tags"]), &json!(true)]
    );
}

/// Three pages of one item each, in every style at once.
fn page(seen: &Seen) -> Answer {
    let asked = format!("{} {}", seen.line, seen.body);
    let number =
        ["c1", "c2"].iter().position(|cursor| asked.contains(cursor)).map_or(1, |at| at + 2);
    let (cursor, more) = (format!("c{number}"), number < 3);
    let next = more.then(|| format!("https://elsewhere.invalid/v2/items?after={cursor}"));
    let answer = ok(
        json!({"data": [{"id": cursor}], "has_more": more, "next": next, "cursor": more.then_some(&cursor), "errors": []}),
    );
    next.iter().fold(answer, |answer, next| {
        answer
            .header("Link", "</v2/first>; rel=\"first\"")
            .header("Link", &format!("<{next}>; rel=\"next last\""))
    })
}

#[test]
fn a_list_is_followed_to_its_end_in_each_style() {
    for (how, second) in [
        ("get = '/items'", "GET /v2/items?after=c1 "),
        ("get = '/items'\npages.url = 'next'", "GET /v2/items?after=c1 "),
        (
            "get = '/items?n=1'\npages = { cursor = 'data.-1.id', into = 'from', more = 'has_more' }",
            "GET /v2/items?n=1&from=c1 ",
        ),
        (
            "post = '/graphql'\njson = { query = 'q', variables.n = 1.50 }\nerror_at = 'errors'\npages = { cursor = 'cursor', into = 'variables.after' }",
            r#"POST /v2/graphql {"query":"q","variables":{"n":1.50,"after":"c1"}}"#,
        ),
    ] {
        let (service, project) = crm(
            page,
            &format!(
                "[queries.items]\nservice = 'crm'\nat = 'data'\nreturns.of.fields.id = 'string'\n{how}"
            ),
        );
        assert_eq!(
            each(&result(project.cli(&["query", "items", "--json"])), "id"),
            json!(["c1", "c2", "c3"]),
            "{how}"
        );
        assert_eq!(format!("{} {}", service.seen()[1].line, service.seen()[1].body), second);
    }
}

#[test]
fn a_page_that_is_left_over_is_an_error() {
    let list = "at = 'data', returns.of.fields.id = 'string'";
    let refused = |answer: fn(&Seen) -> Answer, terms: &str, why: &str| {
        let fact =
            format!("actions.act.facts.items = {{ service = 'crm', get = '/items', {terms} }}");
        let (_service, project) = crm(answer, &fact);
        has(&project.propose("act", json!({}))["reason"], why);
    };
    refused(page, &format!("{list}, pages.max = 2"), "more than 2 pages");
    refused(page, "returns.fields.data.of.fields.id = 'string'", "only a part of its answer");
    refused(|_| Answer::new(206, json!({"data": []})), list, "only a part of its answer");
    refused(
        |_| ok(json!({"data": []})).header("Link", "</v20/items>; rel=next"),
        list,
        "outside its `url`",
    );
    refused(
        |_| ok(json!({"data": []})),
        &format!("{list}, pages = {{ cursor = 'c', into = 'c', more = 'more' }}"),
        "no true or false at `more`",
    );
    refused(
        |_| ok(json!({"data": [], "errors": [{}]})),
        &format!("{list}, error_at = 'errors'"),
        "an error at `errors`",
    );
    refused(
        |seen| if seen.line.contains("after") { Answer::new(404, json!({})) } else { page(seen) },
        &format!("{list}, optional = true"),
        "answered 404",
    );

    let (service, project) = crm(
        page,
        &format!("queries.first = {{ service = 'crm', get = '/items', {list}, pages = 'first' }}"),
    );
    assert_eq!(
        (result(project.cli(&["query", "first", "--json"])), service.seen().len()),
        (json!([{"id": "c1"}]), 1)
    );
}

#[test]
fn independent_facts_go_out_together() {
    let all_here = Arc::new(Barrier::new(3));
    let answer = move |_: &Seen| {
        all_here.wait();
        ok(json!(1))
    };
    let (_service, project) = crm(
        answer,
        r#"[actions.act]
        facts.n = { each = "[1, 2, 3]", service = "crm", get = "/n/${item}", returns = "int" }
        checks = [{ id = "ALL", require = "n == [1, 1, 1]" }]"#,
    );
    assert_eq!(project.propose("act", json!({}))["outcome"], "applied");
}

#[test]
fn a_report_reads_a_service_on_which_no_action_has_an_effect() {
    let (service, project) = crm(
        |_| ok(json!({"open": 0})),
        r#"[reports.closed]
        facts.books = { service = "crm", get = "/books?at=${now}", returns.fields.open = "int" }
        checks = [{ id = "NONE_OPEN", require = "books.open == 0" }]
        [actions.file]
        facts.closed.report = "closed""#,
    );
    project.cli(&["report", "closed"]).exits(0);
    assert_eq!(project.propose("file", json!({}))["outcome"], "applied");
    assert_eq!(service.seen().len(), 2);
    project.append("effects = [{ service = 'crm', method = 'POST', path = '/close' }]");
    project.cli(&["check"]).exits(2).says("has an effect on service `crm`");
}

#[test]
fn the_lock_notices_a_read_that_gives_or_sends_more() {
    let query = "[queries.q]\nargs.id = 'string'\nchecks = [{ id = 'C', require = 'args.id != \"\"' }]\nservice = 'crm'\npost = '/search'\njson.id = '${args.id}'\nreturns.fields.name = 'string'";
    let (_service, project) = crm(page, query);
    project.cli(&["inspect"]).exits(0).says("only the manifest's word that it changes nothing");
    project.cli(&["inspect", "--lock"]).exits(0);
    let manifest = project.read("proviso.toml");
    for (old, new) in [
        ("name = 'string'", "name = { type = 'string', json = 'ssn' }"),
        ("name = 'string'", "name = 'string'\nat = 'owner'"),
        ("json.id", "headers.X-As = 'admin'\njson.id"),
        ("checks = ", "# "),
        ("services.crm.url", "services.crm.show_errors = true\nservices.crm.url"),
    ] {
        project.write("proviso.toml", manifest.replace(old, new));
        project.cli(&["inspect", "--locked"]).exits(1);
    }
}

#[test]
fn a_refusal_is_shown_to_people_and_to_the_agent_only_if_the_manifest_says() {
    let effect = "actions.ship.effects = [{ service = 'crm', method = 'POST', path = '/parcels' }]";
    let (service, project) = crm(|_| Answer::new(422, json!({"message": "not served"})), effect);
    assert_eq!(project.propose("ship", json!({}))["reason"], "service `crm` answered 422");
    project.cli(&["show", "last"]).says("not served");
    project.append("services.crm.show_errors = true");
    has(&project.propose("ship", json!({}))["reason"], "not served");
    assert_eq!(service.seen()[0].headers["content-length"], "0");
}

#[test]
fn a_rate_limit_in_a_403_is_waited_out() {
    let reset = (jiff::Timestamp::now().as_second() + 600).to_string();
    let limited = Answer::new(403, json!({}))
        .header("X-RateLimit-Remaining", "0")
        .header("X-RateLimit-Reset", &reset);
    let effect = "actions.ship.effects = [{ service = 'crm', method = 'POST', path = '/parcels' }]";
    let (service, project) = crm(move |_| limited.clone(), effect);
    has(&project.propose("ship", json!({}))["reason"], "answered 403; it will be tried again");
    project.cli(&["outbox", "deliver"]).exits(0);
    assert_eq!(service.seen().len(), 1);
}

#[test]
fn sql_needs_a_database() {
    Project::of_services("queries.q.one = 'SELECT 1'")
        .cli(&["check"])
        .exits(2)
        .says("the manifest has no `[database]`");
}
