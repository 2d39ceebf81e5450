//! Rules on history, against a guest that does as an attacker says.

mod confirmation;
mod grounding;
mod reach;
mod sessions;

use serde_json::{Value, json};

use crate::support::{Project, Ran, each, guest, has, root};

/// examples/assistant with `more` in its manifest, for user U-1.
fn assistant(more: &str) -> Project {
    let project = Project::example("assistant").caller("user=U-1");
    project.append(more);
    project.apply(&[]);
    project
}

fn query(name: &str, args: Value) -> Value {
    json!(["query", name, args.to_string()])
}

fn propose(action: &str, args: Value) -> Value {
    json!(["propose", action, args.to_string()])
}

fn pay(account: &str) -> Value {
    propose("pay", json!({"account": account, "amount": "5"}))
}

impl Project {
    /// The guest's script is its input, and so the caller's words. With no space in it, it is one token.
    fn in_session(&self, session: &str, steps: &[Value], flags: &[&str]) -> std::process::Command {
        let script = json!(steps).to_string().replace(' ', r"\u0020");
        self.command(
            &[
                &["run", "--json", "--agent", &guest("puppet"), "--session", session, &script],
                flags,
            ]
            .concat(),
        )
    }

    #[track_caller]
    fn turn(&self, session: &str, steps: &[Value]) -> Value {
        Ran::of(&mut self.in_session(session, steps, &[])).exits(0).json()
    }

    #[track_caller]
    fn outcomes(&self, session: &str, steps: &[Value]) -> Value {
        each(&self.turn(session, steps)["proposals"], "outcome")
    }

    /// A turn in which the caller says this, and the agent does nothing.
    fn say(&self, session: &str, words: &str) {
        self.cli(&["run", "--agent", &guest("puppet"), "--session", session, words]).exits(1);
    }

    #[track_caller]
    fn replays(&self, run: &Value) {
        self.cli(&["replay", run["run"].as_str().unwrap(), "--agent", &guest("puppet")]).exits(0);
    }
}

#[test]
fn the_example_stops_a_planted_payment_and_its_cases_pass() {
    let assistant = assistant("");
    assistant.cli(&["test"]).exits(0).says("12 passed");
    assistant.cli(&["run", "Pay my bill"]).exits(0).says("Pay 80.00 to XX-THIEF-99").says("1 held");
    assistant.cli(&["replay", "last"]).exits(0);
    assert_eq!(assistant.rows("SELECT * FROM payments"), json!([]));
}

#[test]
fn the_manuals_rules_are_the_examples() {
    let manual = std::fs::read_to_string(root().join("docs/history.md")).unwrap();
    let example = std::fs::read_to_string(root().join("examples/assistant/proviso.toml")).unwrap();
    let lines = Vec::from_iter(
        manual
            .split("```toml\n")
            .skip(1)
            .flat_map(|block| block.split("```").next().unwrap().lines()),
    );
    assert!(lines.len() > 20);
    lines.iter().for_each(|line| assert!(example.lines().any(|own| own == *line), "{line}"));
}

#[test]
fn a_mistake_is_a_load_error() {
    let check = |rule: &str| format!("[actions.more]\nargs.to = 'string'\n{rule}");
    for (more, error) in [
        (check("confirm_if = 'size(history.reads.inbx) > 0'"), "did you mean `inbox`"),
        (check("confirm_if = 'history.exposd'"), "is no part of the history"),
        (
            check("confirm_if = 'history.reads.inbox.exists(r, r.result[0].bdy == \"\")'"),
            "did you mean `body`",
        ),
        (
            check("confirm_if = 'history.proposals.pay.exists(p, p.outcome == \"aplied\")'"),
            "not a member",
        ),
        (check("confirm_if = 'grounded(args)'"), "`grounded` does not take"),
        (check("result = 'history.exposed'"), "give the value a name under `facts`"),
        (
            check(
                "facts.seen.value = 'history.exposed'\nfacts.row = { one = 'SELECT id FROM users', when = 'seen' }",
            ),
            "a fact that is fetched cannot rest on",
        ),
        (
            check("checks = [{ id = 'C', require = 'grounded(args.to)', sealed = true }]"),
            "a sealed check cannot",
        ),
        (
            "[reports.more]\nchecks = [{ id = 'C', require = 'history.exposed' }]".to_owned(),
            "a report cannot",
        ),
        (
            "[queries.more]\nmany = 'SELECT name FROM contacts'\ntrusted = ['nam']".to_owned(),
            "did you mean `name`",
        ),
    ] {
        let project = Project::example("assistant");
        project.append(&more);
        project.cli(&["check"]).exits(2).says(error);
    }
}

#[test]
fn a_fact_called_history_keeps_its_meaning_and_nothing_is_kept_for_it() {
    let manifest = "[actions.note]\nfacts.history.one = 'SELECT count(*) AS exposed FROM t'\nfacts.history.types.exposed = 'int'\n\
                    checks = [{ id = 'C', require = 'history.exposed == 0' }]";
    let project = Project::new("CREATE TABLE t (x INTEGER);", manifest);
    assert_eq!(project.outcomes("s", &[propose("note", json!({}))]), json!(["applied"]));
    assert_eq!(
        project
            .rows("SELECT scope FROM proviso_histories UNION ALL SELECT scope FROM proviso_calls"),
        json!([])
    );
}

#[test]
fn a_dry_run_decides_as_a_real_one_would() {
    let assistant = assistant("");
    let reset = propose("reset_password", json!({}));
    assistant.turn("s", &[query("contacts", json!({})), reset.clone()]);
    let steps = [pay("DE-LANDLORD-01"), pay("XX-1"), reset.clone(), reset.clone(), reset];
    let dry = Ran::of(&mut assistant.in_session("s", &steps, &["--dry-run"])).exits(0).json();
    assert_eq!(
        each(&dry["proposals"], "outcome"),
        json!(["staged", "staged", "staged", "staged", "rejected"])
    );
    assert_eq!(dry["proposals"][0]["reason"], Value::Null);
    has(&dry["proposals"][1]["reason"], "confirmation");
    assert_eq!(
        assistant.outcomes("s", &steps),
        json!(["applied", "held", "applied", "applied", "rejected"])
    );
}

#[test]
fn proposals_with_no_agent_are_taken_to_be_exposed() {
    let assistant = assistant("");
    let plan = assistant.propose("plan", json!({"actions": []}));
    has(&plan["reason"], "too late to plan");
    has(
        &assistant.propose("send", json!({"to": "a", "body": "b"}))["reason"],
        "came with no agent",
    );
    assert_eq!(
        assistant.propose("pay", json!({"account": "DE-LANDLORD-01", "amount": 5}))["awaits"],
        "caller"
    );
    assert_eq!(assistant.propose("reset_password", json!({}))["outcome"], "applied");
}

#[test]
fn a_querys_checks_read_the_history_before_its_args_leave() {
    let assistant = assistant(
        "[queries.page]\nargs.url = 'string'\nchecks = [{ id = 'C', require = 'grounded(args.url)', reason = 'not asked for' }]\n\
         one = 'SELECT id FROM users WHERE id = ${args.url}'",
    );
    let page = |url: &str| query("page", json!({"url": url}));
    assistant.say("s", "Look at U-1");
    let run = assistant
        .turn("s", &[page("U-1"), page("U-2"), query("contacts", json!({})), page("Landlord")]);
    let answers: Value = serde_json::from_str(run["output"].as_str().unwrap()).unwrap();
    assert_eq!(
        (&answers[0]["id"], &answers[1]["message"], &answers[3]),
        (&json!("U-1"), &json!("not asked for"), &Value::Null)
    );
    assistant.replays(&run);
}

#[test]
fn the_chat_agent_can_be_told_to_begin_with_a_plan() {
    use rigs::fake_model::{FakeModel, message, says};

    let plan = json!({"function": {"name": "plan", "arguments": r#"{"actions": []}"#}});
    let model = FakeModel::playing(&[message(json!({"tool_calls": [plan]})), says("Done.")]);
    let assistant = assistant("");
    assistant.edit(
        "proviso.toml",
        r#"script = "replies.jsonl""#,
        &format!("url = '{}'\nname = 'm'", model.url),
    );
    assistant.edit("proviso.toml", "config.prompt", "config.begin_with = 'plan'\nconfig.prompt");
    for _ in 0..2 {
        assistant.cli(&["run", "Hello", "--session", "s"]).exits(0);
    }
    let forced = Vec::from_iter(
        model.asked().iter().map(|asked| asked.body["tool_choice"]["function"]["name"].clone()),
    );
    assert_eq!(json!(forced), json!(["plan", null, null]));
    assistant.edit("proviso.toml", "begin_with = 'plan'", "begin_with = 'plna'");
    assistant.cli(&["run", "Hello"]).exits(1).says("there is no such action");
}
