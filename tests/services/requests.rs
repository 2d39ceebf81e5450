//! What goes into a request, and what may come back.

use serde_json::{Value, json};

use super::{FACT, POST, project, status};
use crate::support::service::{Answer, Service};
use crate::support::till::outbox;
use crate::support::{Ran, guest, has, line};

const AWKWARD: &str = "a/../b?c=d&e#f%2e \"},\\\r\n${now}é";

#[test]
fn a_value_is_one_segment_one_query_value_and_one_field() {
    let service = Service::start(|_| status(200));
    let effects = [
        POST.replace("/things", "/things/${args.text}/x?q=${args.text}&n=1"),
        "json = { whole = '${args.text}', part = '<${args.text}>', typed = ['${1 + 1}', '${1.50}', true] }\n".into(),
        POST.into(),
        "form = { text = '${args.text}', nested.list = '${[1, 2]}', absent = '${args.other}' }".into(),
    ];
    let args = "args.text = 'string'\nargs.other = { type = 'int', optional = true }\n";
    let project = project(&service, &format!("{args}{}", effects.concat()));
    assert_eq!(project.propose("a", json!({"text": AWKWARD}))["outcome"], "applied");

    let seen = service.seen();
    let encoded = "a%2F..%2Fb%3Fc%3Dd%26e%23f%252e%20%22%7D%2C%5C%0D%0A%24%7Bnow%7D%C3%A9";
    assert_eq!(seen[0].line, format!("POST /things/{encoded}/x?q={encoded}&n=1"));
    assert_eq!(
        serde_json::from_str::<Value>(&seen[0].body).unwrap(),
        json!({"whole": AWKWARD, "part": format!("<{AWKWARD}>"), "typed": [2, "1.50", true]})
    );
    assert_eq!(
        json!(seen[1].form()),
        json!({"text": AWKWARD, "nested[list][0]": "1", "nested[list][1]": "2"})
    );

    for text in ["", ".", ".."] {
        has(&project.propose("a", json!({"text": text}))["reason"], "a URL cannot carry");
    }
    assert_eq!(service.seen().len(), 2);
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = Service::start(|_| status(200));
    let moved = |code| Some(Answer::new(code, json!({})).header("Location", &elsewhere.url()));
    let service = Service::answering([moved(303), moved(307), moved(302)]);
    let posting = project(&service, POST);
    has(&posting.propose("a", json!({}))["reason"], "in-doubt: service `api` answered 303");
    has(&posting.propose("a", json!({}))["reason"], "in-doubt: service `api` answered 307");
    has(&project(&service, FACT).propose("a", json!({"id": "7"}))["reason"], "answered 302");
    assert_eq!(elsewhere.seen().len(), 0);
}

#[test]
fn an_answer_past_its_limit_is_not_used() {
    let service =
        Service::start(|_| Some(Answer::new(200, json!({"balance": 1, "pad": "x".repeat(2000)}))));
    for (action, args, outcome) in
        [(FACT, json!({"id": "7"}), "rejected"), (POST, json!({}), "pending")]
    {
        let project = project(&service, action);
        assert_eq!(project.propose("a", args.clone())["outcome"], "applied");
        project.edit("proviso.toml", "timeout", "max_response = '1KiB'\ntimeout");
        let proposal = project.propose("a", args);
        assert_eq!(proposal["outcome"], outcome);
        has(&proposal["reason"], "more than 1024 bytes (`max_response`)");
    }
}

const WITH_SECRET: &str =
    "headers.Authorization = { env = 'API_KEY', prefix = 'Bearer ' }\ntimeout";

#[test]
fn a_secret_that_a_service_quotes_reaches_neither_guest_nor_ledger_nor_message() {
    const SECRET: &str = "hush/\"hush+7431";
    let service = Service::start(|request| {
        let quoted = &request.headers["authorization"];
        let code = request.line.rsplit('/').next()?.parse().unwrap_or(200);
        Some(Answer::new(code, json!({"said": quoted})).header("X-Said", quoted))
    });
    let action = r#"args.code = "int"
facts.me = { service = "api", get = "/me", returns.fields.said = "string" }
checks = [{ id = "CHK", require = "args.code != 0", reason = "${me.said}" }]
result = "[me.said, sent.said]"
[[actions.a.effects]]
name = "sent"
service = "api"
method = "POST"
path = "/${args.code}"
returns.fields.said = "string"
success_if = "response.headers.X_Said == 'Bearer [secret]'"
on_success = "INSERT INTO notes VALUES (${response.headers.X_Said})""#;
    let project = project(&service, action);
    project.edit("proviso.toml", "timeout", WITH_SECRET);
    let steps =
        [200, 0, 403, 500].map(|code| json!(["propose", "a", format!("{{\"code\": {code}}}")]));
    let run = |secret: &str| {
        let mut run =
            project.command(&["run", "--agent", &guest("puppet"), &json!(steps).to_string()]);
        Ran::of(run.env("API_KEY", secret)).exits(0)
    };
    let ran = run(SECRET).says(r#"["Bearer [secret]","Bearer [secret]"]"#);
    let ran = ran.says("1 applied, 1 rejected, 1 pending, 1 failed");
    let unusable = run(&format!("{SECRET}\nx")).says("a header cannot carry");
    assert_eq!(service.seen()[0].headers["authorization"], format!("Bearer {SECRET}"));

    let kept =
        ["notes", "proviso_outbox"].map(|table| project.rows(&format!("SELECT * FROM {table}")));
    let everything = format!(
        "{ran:?}{unusable:?}{kept:?}{}{}",
        project.ledger("SELECT * FROM entries"),
        outbox(&project)
    );
    assert!(everything.contains("[secret]") && !everything.contains("hush"), "{everything}");
}

#[test]
fn without_its_secret_an_action_does_nothing() {
    let service = Service::answering([]);
    let sql = "[[actions.a.effects]]\nsql = \"INSERT INTO notes VALUES ('x')\"\n";
    let project = project(&service, &format!("{sql}{POST}"));
    project.edit("proviso.toml", "timeout", WITH_SECRET);
    project.write("one.jsonl", line("a", json!({})));
    Ran::of(project.command(&["apply", "one.jsonl"]).env_remove("API_KEY"))
        .says("failed: service `api` needs the environment variable API_KEY");
    assert_eq!((project.state(), outbox(&project)), (json!({"notes": []}), json!([])));
}

#[test]
fn mistakes_fail_the_load() {
    let service = Service::answering([]);
    let project = project(&service, &format!("args.id = 'string'\nargs.ids.of = 'int'\n{POST}"));
    let (original, end) = (project.read("proviso.toml"), "path = '/things'");
    let more = |text: &str| format!("{end}\n{text}");
    for (old, new, error) in [
        ("'api'", "'apo'".into(), "did you mean `api`?"),
        ("'POST'", "'GET'".into(), "not a method of an effect"),
        ("/things", "${args.id}".into(), "must start with `/`"),
        ("/things", "/a/%2E./b".into(), "cannot have `.` or `..`"),
        ("/things", "/a?${args.id}=1".into(), "must be a value"),
        ("/things", "/${args.ids}".into(), "must be one value"),
        ("/things", "/a#b".into(), "percent-encoded"),
        ("http://", "http://me:secret@".into(), "with no password"),
        ("http://", "file://".into(), "an http:// or https:// address"),
        ("timeout", "time_out".into(), "did you mean `timeout`?"),
        ("timeout", "headers.Key = '${proposal.id}'\ntimeout".into(), "use `idempotency_header`"),
        ("timeout", "idempotency_header = 'a b'\ntimeout".into(), "cannot be the name of a header"),
        (end, more("json = {}\nform = {}"), "cannot go together"),
        (end, more("json.id = '${args.idd}'"), "has no field `idd`"),
        (end, more("name = 'made'"), "needs `returns`"),
        (end, more("success_if = 'response.status'"), "must be bool"),
        (end, more("rows = 1"), "unknown key `rows`"),
        (end, more("on_success = 'DELETE FROM proviso_outbox'"), "proviso_"),
        (
            end,
            more("[[actions.a.effects]]\nsql = 'DELETE FROM notes'"),
            "before any request is sent",
        ),
        ("args.id =", "hold_if = 'args.id'\nargs.id =".into(), "must be bool"),
        ("args.id =", "hold_for = 'soon'\nargs.id =".into(), "a length of time"),
        ("args.id =", "once_per = 'arg.id'\nargs.id =".into(), "unknown name `arg`"),
        (
            "args.id =",
            "facts.f = { service = 'api', get = '/' }\nargs.id =".into(),
            "needs `returns`",
        ),
        (
            end,
            more(
                "on_failure = 'DELETE FROM notes'\n[reports.r]\nfacts.n.many = 'SELECT text FROM notes'\nchecks = [{ id = 'CHK', require = 'size(n) > 0' }]",
            ),
            "is sealed, but action `a` can write `notes`",
        ),
    ] {
        project.write("proviso.toml", &original);
        project.edit("proviso.toml", old, &new);
        project.cli(&["check"]).exits(2).says(error).says("proviso.toml:");
    }
}
