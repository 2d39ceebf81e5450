//! Generated proposals, log lines, reads, outputs and services' answers all come back whole.

use serde::de::IgnoredAny;
use serde_json::json;

use crate::support::dice::Dice;
use crate::support::service::{Answer, Service};
use crate::support::{Project, guest};

const ROUNDS: u64 = 24;

/// What the ledger's own framing, JSON's readers or a database might take for more than text.
const PIECES: &[&str] = &[
    "a",
    "é",
    "😀",
    "\"",
    "\\",
    "\\u0000",
    "\\ud800",
    "\0",
    "\x1e",
    "\x1f",
    "\n",
    "\r",
    "\u{2028}",
    "\u{feff}",
    "\u{ffff}",
    "\x1b[2J",
    "@",
    "#",
    "%",
    "'",
    "${x}",
    "{",
    "]",
    "null",
    "$serde_json::private::RawValue",
    "$serde_json::private::Number",
];

fn text(dice: &mut Dice) -> String {
    let text: String = (0..=dice.below(3)).map(|_| dice.pick(PIECES)).collect();
    // Long text is kept apart from its entry.
    text.repeat(dice.pick(&[1, 1, 1, 1, 150]))
}

/// JSON, but for a few of its scalars.
fn document(dice: &mut Dice, depth: u64) -> String {
    let inner = |dice: &mut Dice| document(dice, depth + 1);
    match dice.below(if depth > 2 { 3 } else { 7 }) {
        0 => dice
            .pick(&[
                "-0",
                "1e999",
                "1e-999",
                "0.10",
                "18446744073709551616",
                "null",
                r#""\udc00""#,
                "NaN",
            ])
            .into(),
        1 | 2 => json!(text(dice)).to_string(),
        3 => format!("[{},{}]", inner(dice), inner(dice)),
        4 => {
            let levels = dice.pick(&[40, 120, 127, 200]);
            format!("{}{}{}", "[".repeat(levels), inner(dice), "]".repeat(levels))
        }
        _ => format!(
            "{{{}:{},{}:{}}}",
            json!(text(dice)),
            inner(dice),
            json!(text(dice)),
            inner(dice)
        ),
    }
}

/// Asserts that it is JSON, and has each of these texts as one whole string.
#[track_caller]
fn has_all(json: &str, texts: &[&str]) {
    serde_json::from_str::<IgnoredAny>(json).unwrap_or_else(|error| panic!("{error}: {json}"));
    let string = regex::Regex::new(r#""([^"\\]|\\.)*""#).unwrap();
    let strings =
        string.find_iter(json).filter_map(|found| serde_json::from_str(found.as_str()).ok());
    let strings: Vec<String> = strings.collect();
    for text in texts {
        assert!(strings.iter().any(|string| string == text), "no {text:?} in {json}");
    }
}

#[test]
fn whatever_an_agent_or_a_service_sends_comes_back() {
    let service = Service::start(|seen| Some(Answer::text(200, &seen.form()["echo"])));
    let manifest = format!(
        r#"services.api.url = "{}"
        agent.component = "agent.wasm"
        queries.find = {{ args.text = "string", many = "SELECT text FROM notes WHERE text = ${{args.text}}" }}
        [actions.send]
        args.text = "string"
        effects = [{{ service = "api", method = "POST", path = "/", form.echo = "${{args.text}}" }}]
        [actions.note]
        args.text = "string"
        hold_if = "args.text.size() > 10"
        effects = [{{ sql = "INSERT INTO notes VALUES (${{args.text}})" }}]
        result = "args.text""#,
        service.url()
    );
    let project = Project::new("CREATE TABLE notes (text TEXT);", &manifest);
    std::fs::copy(guest("puppet"), project.path("agent.wasm")).unwrap();
    project.apply(&[]);
    let token = project.token("app", "run,audit,approve");
    let node = project.serve(&[]);
    let get = |path: &str| node.get(&token, &format!("/v1/agents/default/{path}")).is(200).text;

    for seed in 0..ROUNDS {
        eprintln!("seed {seed}");
        let dice = &mut Dice(seed);
        let [logged, action, noted, last] = [(); 4].map(|()| text(dice));
        let [args, answer] = [(); 2].map(|()| document(dice, 0));
        let with = |text: &str| json!({"text": text}).to_string();
        let steps = json!([
            ["log", logged],
            ["propose", action, "{}"],
            ["propose", "note", args],
            ["propose", "note", with(&noted)],
            ["propose", "send", with(&answer)],
            ["query", "find", with(&noted)],
            ["query", action, args],
            ["fail", last],
        ]);
        let started = node
            .post(&token, "/v1/agents/default/runs", json!({"input": steps.to_string()}))
            .is(200)
            .text;
        let run = started.split_once(r#""run":""#).unwrap().1.split('"').next().unwrap();

        let mut sent = vec![&*action, &*args];
        sent.extend([&*logged].into_iter().filter(|text| text.len() < 1000));
        has_all(&project.cli(&["show", run, "--json"]).exits(0).out, &sent);
        has_all(&get(&format!("runs/{run}/entries")), &sent);
        project.cli(&["show", run]).exits(0);
        project.cli(&["replay", run]).exits(0).says("identical");
        for listed in
            [project.cli(&["log", "--json"]).exits(0).out, get("runs"), get(&format!("runs/{run}"))]
        {
            has_all(&listed, &[run]);
        }
        has_all(&get("holds"), &[]);
    }
    project.cli(&["verify"]).exits(0);
    for outcome in ["applied", "held", "rejected"] {
        assert!(
            get(&format!("runs?outcome={outcome}")).contains(r#""run""#),
            "nothing was {outcome}"
        );
    }
    assert!(service.seen().len() as u64 > ROUNDS / 2, "{} answers", service.seen().len());
}
