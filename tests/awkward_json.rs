//! JSON that serde_json treats specially cannot make a run unreadable: its private keys, and
//! nesting around its limit of 128 levels. The tests read answers as text, for the same reason.

use serde::de::IgnoredAny;
use serde_json::json;

use crate::support::{Project, guest, line};

const SCHEMA: &str = "
    CREATE TABLE documents (id INTEGER PRIMARY KEY, body JSON);
    CREATE TABLE copies (body JSON);";

const MANIFEST: &str = r#"
    agent.component = "agent.wasm"
    caller.user = "string"

    [queries.document]
    args.id = "int"
    one = "SELECT body FROM documents WHERE id = ${args.id}"

    [actions.copy]
    args = { id = "int", hold = "bool" }
    facts.document.one = "SELECT body FROM documents WHERE id = ${args.id}"
    checks = [{ id = "FOUND", require = "[document.body].size() == 1" }]
    once_per = "args.hold"
    hold_if = "args.hold"
    effects = [{ sql = "INSERT INTO copies VALUES (${document.body})" }]
    result = "document.body""#;

const RAW: &str = "$serde_json::private::RawValue";
const NUMBER: &str = "$serde_json::private::Number";
/// What each document has at its deepest.
const CORE: &str = "core-of-it";

fn with_private_keys() -> Vec<String> {
    vec![
        format!(r#"{{"{NUMBER}":"{CORE}"}}"#),
        format!(r#"{{"z":1,"{RAW}":"{CORE}"}}"#),
        format!(r#"{{"a":[{{"z":1,"{RAW}":{{"{NUMBER}":"{CORE}"}}}}]}}"#),
        // With its keys sorted, this one could be read without an error as another value.
        format!(r#"{{"z":1,"{RAW}":"[\"{CORE}\"]"}}"#),
    ]
}

/// serde_json will not take this even as raw text, so it may be refused at the door.
fn led_by_a_private_key() -> String {
    format!(r#"{{"{RAW}":"{CORE}"}}"#)
}

/// An entry and an answer add levels of their own, so the trouble starts before 128.
fn deeply_nested() -> Vec<String> {
    let nest = |depth| format!(r#"{{"a":{}"{CORE}"{}}}"#, "[".repeat(depth), "]".repeat(depth));
    [100, 600, 128, 126, 124, 121].map(nest).into()
}

fn project() -> Project {
    let project = Project::new(SCHEMA, MANIFEST).caller("user=u");
    std::fs::copy(guest("puppet"), project.path("agent.wasm")).unwrap();
    project.apply(&[]);
    project
}

/// Asserts that it is JSON, and takes out the space.
#[track_caller]
fn compact(text: &str) -> String {
    serde_json::from_str::<IgnoredAny>(text).unwrap_or_else(|error| panic!("{error}: {text}"));
    text.split_whitespace().collect()
}

#[track_caller]
fn json_text(project: &Project, args: &[&str]) -> String {
    compact(&project.cli(&[args, &["--json"]].concat()).exits(0).out)
}

/// The first string under this key.
#[track_caller]
fn field<'a>(text: &'a str, key: &str) -> &'a str {
    let rest = text.split_once(&format!(r#""{key}":""#));
    rest.unwrap_or_else(|| panic!("no `{key}` in {text}")).1.split('"').next().unwrap()
}

/// The document is there, perhaps as a string or with its keys in another order.
#[track_caller]
fn shows(text: &str, document: &str) {
    for part in [CORE, RAW, NUMBER] {
        assert!(text.contains(part) || !document.contains(part), "no `{part}` in {text}");
    }
    assert!(text.matches('[').count() >= document.matches('[').count(), "cut short: {text}");
}

#[track_caller]
fn is_readable(project: &Project, run: &str, document: &str) {
    shows(&json_text(project, &["show", run]), document);
    project.cli(&["show", run]).exits(0);
    assert!(json_text(project, &["log"]).contains(run));
    project.cli(&["replay", run]).exits(0).says("identical");
}

fn as_args(documents: &[String]) {
    let project = project();
    for (key, document) in documents.iter().enumerate() {
        let key = key.to_string();
        project.write("args.jsonl", format!(r#"{{"action":"copy","args":{document}}}"#));
        let apply = || json_text(&project, &["apply", "args.jsonl", "--key", &key]);
        let first = apply();
        assert_eq!(field(&first, "outcome"), "rejected");
        is_readable(&project, field(&first, "run"), document);
        let repeat = apply();
        assert_eq!(field(&repeat, "run"), field(&first, "run"));
        shows(&repeat, document);

        let script = json!([["query", "document", document]]).to_string();
        let run = compact(&project.cli(&["run", &script, "--json"]).out);
        is_readable(&project, field(&run, "run"), document);
    }
    project.cli(&["verify"]).exits(0);
}

fn from_a_column(documents: &[String]) {
    for document in documents {
        eprintln!("with {document}");
        let project = project();
        project.execute(&format!("INSERT INTO documents VALUES (1, '{document}')"));
        let copy = |hold| line("copy", json!({"id": 1, "hold": hold}));
        project.write("copies.jsonl", [copy(false), copy(false), copy(true)].join("\n"));
        let apply = || json_text(&project, &["apply", "copies.jsonl", "--key", "k"]);
        let first = apply();
        for outcome in ["applied", "duplicate", "held"] {
            assert!(first.contains(&format!(r#""outcome":"{outcome}""#)), "{first}");
        }
        shows(&first, document);
        let run = field(&first, "run");
        shows(&json_text(&project, &["holds"]), document);
        project.cli(&["holds"]).exits(0);
        let approved = json_text(&project, &["approve", &format!("{run}.3"), "--by", "manager"]);
        assert_eq!(field(&approved, "outcome"), "applied");
        shows(&approved, document);
        shows(&apply(), document);
        is_readable(&project, run, document);

        let copies = project.rows("SELECT CAST(body AS TEXT) FROM copies");
        assert_eq!(copies, json!([[document], [document]]));
        // The guest may fail to parse the answer, which is recorded all the same.
        let script = json!([["query", "document", r#"{"id":1}"#]]).to_string();
        let read = compact(&project.cli(&["run", &script, "--json"]).out);
        is_readable(&project, field(&read, "run"), document);
        project.cli(&["verify"]).exits(0);
    }
}

#[test]
fn private_keys_in_args_come_back() {
    as_args(&[vec![led_by_a_private_key()], with_private_keys()].concat());
}

#[test]
fn deep_args_come_back() {
    as_args(&deeply_nested());
}

#[test]
fn private_keys_from_a_column_come_back() {
    from_a_column(&with_private_keys());
}

#[test]
fn a_column_that_starts_with_a_private_key_is_refused_or_comes_back() {
    let (project, document) = (project(), led_by_a_private_key());
    project.execute(&format!("INSERT INTO documents VALUES (1, '{document}')"));
    project.write("copy.jsonl", line("copy", json!({"id": 1, "hold": false})));
    let run = json_text(&project, &["apply", "copy.jsonl"]);
    let is_refused = field(&run, "outcome") == "rejected";
    is_readable(&project, field(&run, "run"), if is_refused { "" } else { &document });
    let copies = project.rows("SELECT CAST(body AS TEXT) FROM copies");
    assert_eq!(copies, if is_refused { json!([]) } else { json!([[document]]) });
}

#[test]
fn deep_json_from_a_column_comes_back() {
    from_a_column(&deeply_nested());
}

/// A field of a caller cannot have such a name, so its value is the only place for one.
#[test]
fn a_caller_that_looks_like_awkward_json_comes_back() {
    let project = project();
    for document in [led_by_a_private_key(), deeply_nested().remove(1)] {
        let run = json_text(&project, &["run", "[]", "--caller", &format!("user={document}")]);
        is_readable(&project, field(&run, "run"), &document);
        shows(&json_text(&project, &["log", "-n", "1"]), &document);
    }
    project.cli(&["run", "[]", "--caller", &format!("{RAW}=x")]).exits(2);
    project.cli(&["log"]).exits(0);
}

#[cfg(all(feature = "server", unix))]
mod api {
    use super::*;

    fn through_the_api(documents: &[String]) {
        for document in documents {
            eprintln!("with {document}");
            let project = project();
            project.execute(&format!("INSERT INTO documents VALUES (1, '{document}')"));
            let [app, manager] =
                [("app", "run,audit"), ("manager", "approve")].map(|(n, r)| project.token(n, r));
            let node = project.serve(&[]);
            let at = |path: &str| format!("/v1/agents/default/{path}");
            let get = |token: &str, path: &str| compact(&node.get(token, &at(path)).is(200).text);

            for caller in [document.clone(), format!(r#"{{"user":{document}}}"#)] {
                let body = format!(r#"{{"caller":{caller},"proposals":[]}}"#);
                let reply = node.post(&app, &at("proposals"), body);
                if ![400, 422].contains(&reply.status) {
                    let run = compact(&reply.is(200).text);
                    shows(&get(&app, &format!("runs/{}/entries", field(&run, "run"))), document);
                }
            }

            let (caller, held) =
                (json!({"user": "u"}), line("copy", json!({"id": 1, "hold": true})));
            let body = format!(
                r#"{{"caller":{caller},"proposals":[{held},{{"action":"copy","args":{document}}}]}}"#
            );
            let propose = || {
                let call = node.call("POST", &at("proposals")).bearer(&app);
                compact(&call.header("idempotency-key", "k").json(&body).send().is(200).text)
            };
            let first = propose();
            let run = field(&first, "run");
            shows(&first, document);
            shows(&get(&manager, "holds"), document);
            let approved =
                node.post(&manager, &at(&format!("holds/{run}.1/approve")), "{}").is(200);
            assert_eq!(field(&compact(&approved.text), "outcome"), "applied");
            shows(&propose(), document);
            shows(&get(&app, &format!("runs/{run}")), document);
            shows(&get(&app, &format!("runs/{run}/entries")), document);
            for list in ["runs", "runs?outcome=rejected", &format!("runs?q={CORE}")] {
                assert!(get(&app, list).contains(run), "{list}");
            }
        }
    }

    #[test]
    fn private_keys_come_back() {
        through_the_api(&with_private_keys());
    }

    #[test]
    fn deep_json_comes_back() {
        through_the_api(&deeply_nested());
    }
}
