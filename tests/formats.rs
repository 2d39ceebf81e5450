//! Where the formats differ, and the keys that choose either way in both.

use serde_json::{Value, json};

use crate::support::service::{Answer, Service};
use crate::support::{Project, each, has, line};

fn project(format: u32, manifest: &str) -> Project {
    let project = Project::new("CREATE TABLE unused (n BIGINT);", manifest);
    project.edit("proviso.toml", "format = 1", &format!("format = {format}"));
    project
}

/// Tries each format with nothing, `old` and `new` in place of `KEY`. `is_new` tells how a project
/// behaves. The warning and the lock file have to agree with it.
#[track_caller]
fn assert_chooses(manifest: &str, old: &str, new: &str, is_new: impl Fn(&Project) -> bool) {
    let mut old_lock = None;
    for (format, key, wanted) in [
        (1, "", false),
        (1, old, false),
        (1, new, true),
        (2, "", true),
        (2, old, false),
        (2, new, true),
    ] {
        let (project, case) = (project(format, &manifest.replace("KEY", key)), (format, key));
        let warnings = project.cli(&["check", "--json"]).exits(0).json()["warnings"].take();
        assert_eq!(warnings.as_array().unwrap().len(), usize::from(case == (1, "")), "{warnings}");
        if case == (1, "") {
            has(&warnings[0], &new.replace('\'', "\""));
        }
        let lock = old_lock.get_or_insert_with(|| {
            project.cli(&["inspect", "--lock"]).exits(0);
            project.read("proviso.lock")
        });
        project.write("proviso.lock", lock);
        assert_eq!(project.cli(&["inspect", "--locked"]).code, i32::from(wanted), "{case:?}");
        assert_eq!(is_new(&project), wanted, "{case:?}");
    }
}

/// Whether a second agent may do what the first has used up.
fn is_apart(project: &Project) -> bool {
    let is_applied = || project.propose("a", json!({}))["outcome"] == "applied";
    assert!(is_applied() && !is_applied());
    let says_shared = project.cli(&["inspect"]).exits(0).out.contains("with other agents");
    project.edit("proviso.toml", "'first'", "'second'");
    let apart = is_applied();
    assert!(!is_applied());
    assert_eq!(says_shared, !apart);
    apart
}

#[test]
fn a_budget_is_the_agents_own_unless_shared() {
    for budget in [
        "[[actions.a.budgets]]\nid = 'DAILY'",
        "actions.a.use = ['DAILY']\nactions.b.use = ['DAILY']\n[budgets.DAILY]",
    ] {
        let manifest = format!("agent.name = 'first'\n{budget}\nmax = 1\nwindow = '24h'\nKEY");
        assert_chooses(&manifest, "shared = true", "shared = false", is_apart);
    }
}

#[test]
fn once_per_is_the_agents_own_unless_shared() {
    let manifest = "agent.name = 'first'\n[actions.a.once_per]\nkey = '7'\nKEY";
    assert_chooses(manifest, "shared = true", "shared = false", is_apart);
    assert!(is_apart(&project(2, "agent.name = 'first'\nactions.a.once_per = '7'")));
}

#[test]
fn shared_keeps_what_the_first_release_counted() {
    let old = Project::example("../tests/fixtures/format-1").caller("customer_id=C-1");
    std::fs::rename(old.path("shop.sqlite"), old.path("shop.db")).unwrap();
    let proposals = || {
        let lines = ["A-1", "A-4"].map(|id| line("refund", json!({"order_id": id, "amount": "1"})));
        let flags = ["--dry-run", "--now", "2100-01-01T01:00:00Z"];
        let all = old.apply_with(&lines.each_ref().map(String::as_str), &flags);
        json!([all[0]["outcome"], all[1]["checks"][1]["figures"]["used"]])
    };
    old.edit("proviso.toml", "format = 1", "format = 2");
    let spelt = "[actions.refund]\nargs.order_id = { type = 'string', pattern = 'A-[0-9]' }";
    old.edit("proviso.toml", "[actions.refund]\nargs.order_id = \"string\"", spelt);
    old.cli(&["inspect", "--locked"]).exits(1).says("BUDGET_DAILY.counts").says("refund.once_per");
    assert_eq!(proposals(), json!(["staged", "1.00"]));

    old.edit("proviso.toml", "once_per =", "once_per.shared = true\nonce_per.key =");
    old.edit("proviso.toml", "max = 200", "max = 200, shared = true");
    old.cli(&["inspect", "--locked"]).exits(0);
    assert_eq!(proposals(), json!(["duplicate", "150.00"]));
}

fn posting(service: &Service, action: &str, effect: &str) -> String {
    let (url, post) = (service.url(), "service = 'api'\nmethod = 'POST'\npath = '/things'");
    format!(
        "[services.api]\nurl = '{url}'\n[actions.a]\n{action}\n[[actions.a.effects]]\n{post}\n{effect}"
    )
}

fn sent(service: &Service, project: &Project, args: Value) -> String {
    let proposal = project.propose("a", args);
    assert_eq!(proposal["outcome"], "applied", "{proposal}");
    service.seen().pop().unwrap().body
}

/// Which of two results this is.
#[track_caller]
fn is_second(got: &str, first: &str, second: &str) -> bool {
    assert!(got == first || got == second, "{got}");
    got == second
}

#[test]
fn a_json_body_leaves_out_an_arg_that_was_not_given() {
    let service = Service::start(|_| Some(Answer::new(200, json!({}))));
    let args = "args.phone = { type = 'string', optional = true }
                args.lines.of.fields = { n = 'int', note = { type = 'string', optional = true } }";
    let effect = "each = 'args.lines.filter(line, line.n > 0)'\nKEY
        json = { phone = '${args.phone}', note = '${item.note}', all = '${args.lines}', list = ['${args.phone}'], null = '${null}' }";
    assert_chooses(
        &posting(&service, args, effect),
        "json_absent = 'null'",
        "json_absent = 'omit'",
        |project| {
            has(
                &json!(sent(&service, project, json!({"phone": "5", "lines": [{"n": 1}]}))),
                r#""phone":"5""#,
            );
            is_second(
                &sent(&service, project, json!({"lines": [{"n": 1}]})),
                r#"{"phone":null,"note":null,"all":[{"n":1,"note":null}],"list":[null],"null":null}"#,
                r#"{"all":[{"n":1}],"list":[null],"null":null}"#,
            )
        },
    );

    let args = "args.box = { fields.kilos = 'decimal', optional = true }";
    let project = project(2, &posting(&service, args, "json.kilos = '${string(args.box.kilos)}'"));
    assert_eq!(sent(&service, &project, json!({})), "{}");
    assert_eq!(sent(&service, &project, json!({"box": {"kilos": 2.5}})), r#"{"kilos":"2.5"}"#);
    project.cli(&["inspect"]).says("absent args left out");
}

#[test]
fn a_decimal_in_a_json_body_is_a_number_digit_for_digit() {
    let service = Service::start(|_| Some(Answer::new(200, json!({}))));
    let effect = "json = ['${args.x}', '${[-0.10]}', 2.50, '${string(args.x)}']";
    let on_effect = posting(&service, "args.x = 'decimal'", &format!("{effect}\nKEY"));
    let on_service = posting(&service, "args.x = 'decimal'", effect).replace("url =", "KEY\nurl =");
    for manifest in [on_effect, on_service] {
        assert_chooses(
            &manifest,
            "json_decimals = 'string'",
            "json_decimals = 'number'",
            |project| {
                let is_number = is_second(
                    &sent(&service, project, json!({"x": "12345678901234567890.10"})),
                    r#"["12345678901234567890.10",["-0.10"],"2.50","12345678901234567890.10"]"#,
                    r#"[12345678901234567890.10,[-0.10],2.50,"12345678901234567890.10"]"#,
                );
                assert_eq!(
                    project.cli(&["inspect"]).out.contains("decimals as numbers"),
                    is_number
                );
                is_number
            },
        );
    }
}

fn customers() -> Service {
    Service::start(|request| {
        Some(match request.line.rsplit('/').next()? {
            "whole" => Answer::new(200, json!({"risk": "low", "cards": [{"id": 1}]})),
            "null" => Answer::new(200, json!({"risk": null, "cards": []})),
            "deep" => Answer::new(200, json!({"risk": "low", "cards": [{"id": 1}, {}]})),
            "gone" => Answer::new(404, json!({})),
            _ => Answer::new(200, json!({"cards": []})),
        })
    })
}

fn reading(service: &Service, keys: &str) -> String {
    format!(
        "services.api.url = '{}'
         [actions.a]
         args.id = 'string'
         [actions.a.facts.customer]
         service = 'api'
         get = '/customers/${{args.id}}'
         returns.fields = {{ risk = 'string', cards.of.fields.id = 'int', note = {{ type = 'string', optional = true }} }}
         {keys}",
        service.url()
    )
}

#[test]
fn a_field_of_an_answer_is_required_unless_optional() {
    let (service, old, new) = (customers(), "missing_fields = 'null'", "missing_fields = 'error'");
    assert_chooses(&reading(&service, "optional = true\nKEY"), old, new, |project| {
        let lines = ["whole", "lacking", "null", "deep"].map(|id| line("a", json!({"id": id})));
        let all = json!(project.apply(&lines.each_ref().map(String::as_str)));
        if each(&all, "outcome") == json!(["applied", "applied", "applied", "applied"]) {
            return false;
        }
        assert_eq!(each(&all, "outcome"), json!(["applied", "rejected", "rejected", "rejected"]));
        has(&all[1]["reason"], "the body.risk is missing or null");
        has(&all[3]["reason"], "the body.cards[1].id is missing or null");
        project.cli(&["inspect"]).says("every field required but body.note");
        true
    });
    assert_chooses(&posting(&service, "", "returns.fields.id = 'int'\nKEY"), old, new, |project| {
        is_second(
            project.propose("a", json!({}))["outcome"].as_str().unwrap(),
            "applied",
            "pending",
        )
    });

    let locked = project(2, &reading(&service, ""));
    locked.cli(&["inspect", "--lock"]).exits(0);
    locked.edit("proviso.toml", "risk = 'string'", "risk = { type = 'string', optional = true }");
    locked.cli(&["inspect", "--locked"]).exits(1).says("but body.risk");
}

#[test]
fn a_404_blocks_unless_the_fact_is_optional() {
    let service = customers();
    let manifest = reading(&service, "missing_fields = 'error'\nKEY");
    assert_chooses(&manifest, "optional = true", "optional = false", |project| {
        assert_eq!(project.propose("a", json!({"id": "whole"}))["outcome"], "applied");
        let gone = project.propose("a", json!({"id": "gone"}));
        let blocks = is_second(gone["outcome"].as_str().unwrap(), "applied", "rejected");
        assert_eq!(
            gone["reason"].to_string().contains("404, and the fact is not `optional`"),
            blocks
        );
        blocks
    });
}

#[test]
fn format_1_is_not_warned_of_what_cannot_matter() {
    let action = "args.n = 'int'\nbudgets = [{ id = 'RUN', max = 1, window = 'run' }]";
    let project = project(1, &posting(&customers(), action, "json.n = '${args.n}'"));
    assert_eq!(project.cli(&["check", "--json"]).exits(0).json()["warnings"], json!([]));
}

#[test]
fn a_mistaken_key_fails_the_load() {
    let service = customers();
    for (action, effect, error) in [
        ("", "json = 1\njson_absent = 'omitt'", "did you mean `omit`?"),
        ("", "form = {}\njson_decimals = 'number'", "`json_decimals` needs a `json` body"),
        ("", "missing_fields = 'null'", "`missing_fields` needs `returns`"),
        ("once_per.shared = true", "", "`once_per` needs `key`"),
        ("once_per = { key = '1', shared = 'yes' }", "", "must be true or false"),
        ("facts.f = { value = '1', optional = true }", "", "unknown key `optional`"),
        (
            "[services.idle]\nurl = 'http://localhost'\njson_decimals = 'float'",
            "",
            "\"string\" or \"number\"",
        ),
    ] {
        project(2, &posting(&service, action, effect)).cli(&["check"]).exits(2).says(error);
    }
}
