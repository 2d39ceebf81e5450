//! Agents in stock libraries, and the rest of what Python and JavaScript authors expect to work.
//! A component is slow to build, so each language has one, with every library in it.

use rigs::fake_model::{FakeModel, message, says};
use serde_json::{Value, json};

use crate::support::{Project, Ran, each, has, program, target};

const DONE: &str = r#"{"why": "Refunded.", "paid": true}"#;

/// A thinking model, which refuses a call that comes back without its signature. It reads the order,
/// refunds it and answers, in the manner that the request asks for.
fn model() -> FakeModel {
    FakeModel::new(|_, body| {
        let messages = body["messages"].as_array().unwrap();
        let calls = Vec::from_iter(
            messages.iter().filter_map(|said| said["tool_calls"].as_array()).flatten(),
        );
        if calls.iter().any(|call| call["extra_content"] != "signed") {
            return rigs::fake_model::Answer::Http(400, "", "a signature is missing".into());
        }
        let call = |name: &str, arguments: Value| {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            message(
                json!({"tool_calls": [{"id": "0", "function": function, "extra_content": "signed"}]}),
            )
        };
        let said = body["messages"].to_string();
        match () {
            () if body["tools"].is_null() => says(
                "<code>\ntotal = order(order_id='A-1001')['total']\nrefund(order_id='A-1001', amount=total)\nfinal_answer('Refunded.')\n</code>",
            ),
            () if said.contains("refund_id") && said.contains("final_answer") => {
                call("final_answer", json!({"answer": "Refunded."}))
            }
            () if said.contains("refund_id") => says(DONE),
            () if said.contains("50.00") => {
                call("refund", json!({"order_id": "A-1001", "amount": 50}))
            }
            () => call("order", json!({"order_id": "A-1001"})),
        }
    })
}

fn link(project: &Project, variable: &str, place: &str) {
    std::os::unix::fs::symlink(program(variable), project.path(place)).unwrap();
}

/// examples/chat, with `probe` in front of its agent in `folder`.
fn shop(model: &FakeModel, folder: &str, ending: &str, probe: &str) -> Project {
    let shop = Project::example("chat").caller("customer_id=C-1");
    shop.edit(
        "proviso.toml",
        r#"script = "script.jsonl""#,
        &format!("url = '{}'\nname = 'thinker'", model.url),
    );
    shop.edit("proviso.toml", "builtin:chat", "agent.wasm");
    let entry = format!("{folder}/agent.{ending}");
    shop.write(&format!("{folder}/example.{ending}"), shop.read(&entry));
    shop.write(&entry, probe);
    shop
}

#[track_caller]
fn each_refunds_and_replays(shop: &Project, agents: &[&str]) {
    for agent in agents {
        let run = shop.cli(&["run", &format!("{agent} Refund A-1001"), "--json"]).exits(0).json();
        assert_eq!(each(&run["proposals"], "outcome"), json!(["applied"]), "{agent}: {run}");
        has(&run["output"], "Refunded.");
        shop.cli(&["replay", "last"]).exits(0);
        shop.execute("UPDATE orders SET refunded = false WHERE id = 'A-1001'; DELETE FROM refunds");
    }
}

#[track_caller]
fn each_fails(shop: &Project, failures: &[(&str, &str)]) {
    for (input, why) in failures {
        let run = shop.cli(&["run", input, "--json"]).exits(1).json();
        assert_eq!(run["status"], "error", "{run}");
        has(&run["error"], why);
    }
}

#[test]
#[ignore = "needs jco and the libraries: cargo xtask test --all"]
fn javascript_libraries() {
    let model = model();
    let shop = shop(&model, "agent-js", "ts", include_str!("libraries.ts"));
    link(&shop, "PROVISO_TEST_NODE_MODULES", "agent-js/node_modules");
    let mut tsc = std::process::Command::new(shop.path("agent-js/node_modules/.bin/tsc"));
    Ran::of(tsc.arg("--project").arg(shop.path("agent-js"))).exits(0);
    shop.cli(&["build", "agent-js"]).exits(0);

    each_refunds_and_replays(
        &shop,
        &["ai", "ai-stream", "ai-object", "openai", "openai-stream", "agents", "langgraph"],
    );
    let asked = model.asked();
    assert!(asked.iter().all(|asked| asked.body["model"] == "thinker"));
    assert!(
        asked
            .iter()
            .any(|asked| asked.body["temperature"] == 0.2
                && asked.body["response_format"].is_object())
    );
    each_fails(
        &shop,
        &[
            ("responses", "Tell the library to use Chat Completions"),
            ("web", "cannot GET https://example.com/: an agent has no network"),
            ("stuck", "a promise that nothing is left to settle"),
            ("money", "`toLocaleString` needs `Intl`"),
            ("image", "not content of the type `image_url`"),
        ],
    );
    shop.cli(&["run", "sleep"]).exits(0).says("awake");
    assert_eq!(model.asked().len(), asked.len());

    let wit = shop.read("agent-js/proviso-guest/wit/agent.wit");
    for (source, why) in [
        ("import { readFileSync as read } from 'node:fs';", "agent.ts imports node:fs"),
        ("import read from 'not-installed';", "cannot find not-installed"),
        ("const read = () => new Intl.NumberFormat('de');", "agent.ts uses Intl.NumberFormat"),
    ] {
        shop.write(
            "agent-js/agent.ts",
            format!("{source}\nexport const run = () => String(read('x'));"),
        );
        shop.cli(&["build", "agent-js"]).exits(1).says(why);
    }
    assert_eq!(shop.read("agent-js/proviso-guest/wit/agent.wit"), wit);
}

#[test]
#[ignore = "needs componentize-py and the libraries: cargo xtask test --all"]
fn python_libraries() {
    let model = model();
    let shop = shop(&model, "agent-python", "py", include_str!("libraries.py"));
    link(&shop, "PROVISO_TEST_VENV", "agent-python/.venv");
    std::os::unix::fs::symlink("../..", shop.path("agent-python/outside")).unwrap();
    shop.cli(&["build", "agent-python"]).exits(0);

    each_refunds_and_replays(
        &shop,
        &["openai", "openai-stream", "openai-async", "smolagents", "smolagents-code"],
    );
    let run = shop.cli(&["run", "standard", "--json"]).exits(0).json();
    let expected = json!({
        "zone": "2031-06-10T14:00:00+02:00", "cp1252": "€ 5", "csv": ["a", "b,c"], "uuid": 4, "median": 3, "tasks": ["a", "b", "C"],
    });
    assert_eq!(serde_json::from_str::<Value>(run["output"].as_str().unwrap()).unwrap(), expected);
    each_fails(
        &shop,
        &[
            ("responses", "Use `client.chat.completions`"),
            ("stuck", "no task or timer is left"),
            ("unnamed", "the packages that the guest's source imports by name"),
        ],
    );

    shop.write("agent-python/agent.py", "import rpds");
    shop.cli(&["build", "agent-python"]).exits(1).says("`rpds.rpds` is native code");
}

#[test]
#[ignore = "needs componentize-py: cargo xtask test --all"]
fn the_models_program_refunds_until_a_budget_stops_it() {
    let shop = Project::example("code");
    link(&shop, "PROVISO_TEST_VENV", "agent/.venv");
    shop.cli(&["build"]).exits(0);
    let run = shop.cli(&["run", "Refund batch B-7", "--json"]).exits(0).json();
    has(&run["output"], "Refunded 200 orders.");
    assert_eq!(
        (&run["usage"]["model_calls"], &run["proposals"][200]["stage"]),
        (&json!(1), &json!("budget"))
    );
    assert_eq!(shop.rows("SELECT count(*) FROM orders WHERE refunded"), json!([[200]]));
    shop.cli(&["replay", "last"]).exits(0);

    let programs =
        ["print(1)\nopen('/etc/passwd')", "import socket\nsocket.socket()", "while True: pass"];
    let model =
        FakeModel::playing(&programs.map(|program| says(format!("```python\n{program}\n```"))));
    shop.edit(
        "proviso.toml",
        r#"script = "replies.jsonl""#,
        &format!("url = '{}'\nname = 'm'", model.url),
    );
    has(&shop.cli(&["run", "Go on", "--json"]).exits(1).json()["error"], "limits.fuel");
    let told = each(&model.asked()[2].body["messages"], "content");
    has(&told[3], "line 2");
    has(&told[3], "FileNotFoundError");
    has(&told[5], "Error");

    shop.write("agent/agent.py", shop.read("agent/agent.py").replace('\n', "\r\n"));
    assert_eq!(shop.cli(&["check"]).exits(0).err, "");
    shop.write("agent/helper.py", "");
    shop.cli(&["check"])
        .exits(0)
        .says("has changed since agent.wasm was built: run `proviso build`");
}

const REVIEWERS: [(&str, &str); 2] = [
    (
        "agent-python/reviewer.py",
        r#"
from proviso_guest import Review

async def review(host, request, proposal):
    assert not host.propose("refund", proposal.args).applied
    total = host.query("order", {"order_id": proposal.args["order_id"]})["total"]
    return Review("pass") if proposal.args["amount"] == total else Review("reject", "not the total")
"#,
    ),
    (
        "agent-js/reviewer.ts",
        r#"
import type { Host, Proposal, Request, Review } from "./proviso-guest/index.ts";

export function review(host: Host, request: Request, { args }: Proposal): Review {
  if (host.propose("refund", args).applied) throw new Error("it proposed");
  const total = host.query<{ total: string }>("order", { order_id: args.order_id }).total;
  return args.amount === total ? { answer: "pass" } : { answer: "reject", reason: "not the total" };
}
"#,
    ),
];

#[test]
#[ignore = "needs both toolchains: cargo xtask test --all"]
fn reviewers_and_unit_tests_in_both_languages() {
    let shop = Project::shop();
    link(&shop, "PROVISO_TEST_VENV", "agent-python/.venv");
    link(&shop, "PROVISO_TEST_NODE_MODULES", "agent-js/node_modules");
    let in_folder = |folder: &str, program: &str, args: &[&str]| {
        let mut command = std::process::Command::new(shop.path(folder).join(program));
        Ran::of(
            command.args(args).current_dir(shop.path(folder)).env("TMPDIR", target().join("tmp")),
        )
        .exits(0)
    };
    in_folder("agent-python", ".venv/bin/python", &["-m", "unittest"]).says("Ran 2 tests");
    in_folder("agent-js", "node_modules/.bin/tsx", &["--test", "agent.test.ts"]).says("pass 2");

    shop.edit(
        "proviso.toml",
        "[actions.refund]",
        "[reviewers.total]\ncomponent = 'total.wasm'\n[actions.refund]\nreview = ['total']",
    );
    for (file, source) in REVIEWERS {
        shop.write(file, source);
        shop.cli(&["build", file.split('/').next().unwrap(), "--reviewer", "--out", "total.wasm"])
            .exits(0);
        let outcome = |amount: &str| {
            let line =
                crate::support::line("refund", json!({"order_id": "A-1001", "amount": amount}));
            shop.apply_with(&[&line], &["--dry-run"]).remove(0)
        };
        assert_eq!(outcome("50.00")["outcome"], "staged");
        has(&outcome("49.00")["reason"], "not the total");
    }
}
