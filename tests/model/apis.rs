//! The three APIs: a guest sees no difference, and each gets back what it needs.

use rigs::fake_model::{Answer, FakeModel, ok};
use serde_json::{Value, json};

use super::{REFUND, chat, fails, run, shop};
use crate::support::{Ran, each, has, program};

/// A call with its reasoning, and then an answer, as each API gives them.
fn replies(api: &str) -> [Value; 2] {
    let args: Value = serde_json::from_str(REFUND).unwrap();
    let completion = |message: Value| json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": {"prompt_tokens": 30, "completion_tokens": 2, "total_tokens": 37}});
    let response = |output: Value| json!({"status": "completed", "error": null, "output": output, "usage": {"input_tokens": 30, "output_tokens": 7}});
    let said = |id: &str, phase: &str, text: &str| {
        let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
        json!({"type": "message", "id": id, "role": "assistant", "status": "completed", "phase": phase, "content": content})
    };
    let message = |stop: &str, content: Value| json!({"stop_reason": stop, "content": content, "usage": {"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 7}});
    match api {
        "chat-completions" => [
            completion(
                json!({"content": "One moment.", "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "refund", "arguments": REFUND}}]}),
            ),
            completion(json!({"content": "Done."})),
        ],
        "responses" => [
            response(json!([
                {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"},
                said("msg_1", "commentary", "One moment."),
                {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "refund", "arguments": REFUND, "status": "completed"},
            ])),
            response(json!([said("msg_2", "final_answer", "Done.")])),
        ],
        _ => [
            message(
                "tool_use",
                json!([
                    {"type": "thinking", "thinking": "It is within the total.", "signature": "sealed"},
                    {"type": "text", "text": "One moment."},
                    {"type": "redacted_thinking", "data": "hidden"},
                    {"type": "tool_use", "id": "c1", "name": "refund", "input": args},
                ]),
            ),
            message("end_turn", json!([{"type": "text", "text": "Done."}])),
        ],
    }
}

const APIS: [&str; 3] = ["chat-completions", "responses", "messages"];

/// A request with every key, after a turn that the model has given.
fn everything(tool_choice: Value, strict: bool) -> Value {
    let calls = json!([{"id": "c1", "name": "refund", "arguments": REFUND}, {"id": "c2", "name": "no such", "arguments": "{"}]);
    let schema = r#"{"type": "object", "properties": {"why": {"type": "string", "maxLength": 9}, "maximum": {"type": "integer"}}}"#;
    let request = json!({
        "messages": [
            {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Refund"},
            {"role": "assistant", "content": "One moment.", "tool_calls": calls},
            {"role": "tool", "tool_call_id": "c1", "content": "{}"}, {"role": "tool", "tool_call_id": "c2", "content": "no"},
            {"role": "assistant", "content": null}, {"role": "user", "content": "And?"},
        ],
        "tools": [{"name": "refund", "parameters": {}}], "tool_choice": tool_choice, "schema": "SCHEMA", "strict": strict,
        "temperature": 0.5, "top_p": "0.9", "stop": ["END"], "max_tokens": 99,
    });
    json!(["chat", request.to_string().replace(r#""SCHEMA""#, schema)])
}

/// What a guest was answered, and what the endpoint was sent.
fn exchange(api: &str) -> (Value, FakeModel) {
    let model = FakeModel::playing(&replies(api).map(ok));
    let first = chat(json!({"messages": [{"role": "user", "content": "Refund"}]}));
    let steps = json!([
        first,
        everything(json!("required"), true),
        everything(json!({"name": "refund"}), false),
        everything(json!("none"), true)
    ]);
    (shop(&model, &format!("api = '{api}'")).answers(steps), model)
}

#[test]
fn a_guest_sees_no_difference() {
    for api in APIS {
        let (mut answers, _) = exchange(api);
        let arguments = answers[0]["tool_calls"][0]["arguments"].take();
        assert_eq!(
            serde_json::from_str::<Value>(arguments.as_str().unwrap()).unwrap(),
            json!({"order_id": "A-1001", "amount": "50"})
        );
        let usage = json!({"input": 30, "output": 7});
        let call = json!({"id": "c1", "name": "refund", "arguments": null});
        assert_eq!(
            answers[0],
            json!({"content": "One moment.", "tool_calls": [call], "finish_reason": "tool_calls", "usage": usage}),
            "{api}"
        );
        assert_eq!(
            answers[1],
            json!({"content": "Done.", "tool_calls": [], "finish_reason": "stop", "usage": usage}),
            "{api}"
        );
    }
}

#[test]
fn a_turn_goes_back_as_it_came_for_the_released_chat_agent_too() {
    let released = crate::support::root().join("host/builtin/released/chat-1.wasm");
    for (api, path) in [("responses", "/v1/responses?v=1 "), ("messages", "/v1/messages?v=1 ")] {
        let [first, second] = replies(api);
        let model = FakeModel::playing(&[ok(&first), ok(second)]);
        let shop = shop(&model, &format!("api = '{api}'\nkey.env = 'TEST_KEY'"));
        shop.edit("proviso.toml", "/v1'", "/v1?v=1'");
        let mut command =
            shop.command(&["run", "Refund", "--json", "--agent", released.to_str().unwrap()]);
        let run = Ran::of(command.env("TEST_KEY", "sk-secret")).exits(0).json();
        assert_eq!(each(&run["proposals"], "outcome"), json!(["applied"]));
        let usage = ["model_calls", "input_tokens", "output_tokens"].map(|key| &run["usage"][key]);
        assert_eq!(json!(usage), json!([2, 60, 14]));
        // With no --agent: the host has each built-in agent that was released.
        shop.cli(&["replay", "last"]).exits(0);

        let asked = model.asked().remove(1);
        assert!(asked.head.contains(path), "{}", asked.head);
        if api == "responses" {
            assert_eq!(json!(asked.body["input"].as_array().unwrap()[2..5]), first["output"]);
            assert!(
                asked.head.contains("authorization: bearer sk-secret")
                    && asked.body["store"] == false
            );
        } else {
            assert_eq!(asked.body["messages"][1]["content"], first["content"]);
            assert!(
                asked.head.contains("x-api-key: sk-secret")
                    && asked.head.contains("anthropic-version: 2023-06-01")
            );
        }
    }
}

#[test]
fn messages_gets_results_together_and_a_format_without_bounds() {
    let asked = exchange("messages").1.asked();
    let body = &asked[1].body;
    assert_eq!(each(&body["messages"], "role"), json!(["user", "assistant", "user"]));
    assert_eq!(
        each(&body["messages"][2]["content"], "type"),
        json!(["tool_result", "tool_result", "text"])
    );
    let properties = json!({"why": {"type": "string"}, "maximum": {"type": "integer"}});
    assert_eq!(body["output_config"]["format"]["schema"]["properties"], properties);
    has(&asked[2].body["system"], r#""properties":{"why""#);
}

#[test]
fn a_reply_that_is_not_whole_is_an_error_in_each() {
    let response = |more: Value| {
        let mut response = replies("responses")[0].clone();
        response.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        ("responses", response)
    };
    let message = |reason: &str| {
        ("messages", json!({"stop_reason": reason, "content": replies("messages")[0]["content"]}))
    };
    for ((api, reply), why) in [
        (
            response(
                json!({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}),
            ),
            "was cut off",
        ),
        (
            response(
                json!({"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}),
            ),
            "broken off: content_filter",
        ),
        (
            response(
                json!({"status": "failed", "error": {"code": "server_error", "message": "it fell over"}}),
            ),
            "it fell over",
        ),
        (response(json!({"status": "in_progress"})), "broken off: in_progress"),
        (response(json!({"usage": {"input_tokens": 1, "output_tokens": 4096}})), "was cut off"),
        (message("max_tokens"), "was cut off"),
        (message("refusal"), "broken off: refusal"),
        (message("pause_turn"), "broken off: pause_turn"),
    ] {
        fails(&shop(&FakeModel::playing(&[ok(reply)]), &format!("api = '{api}'")), why);
    }
}

#[test]
fn encrypted_reasoning_is_not_asked_of_a_model_that_has_none() {
    let refusal = json!({"error": {"message": "Encrypted content is not supported with this model.", "param": "include"}});
    let [first, second] = replies("responses").map(ok);
    let model = FakeModel::playing(&[Answer::Http(400, "", refusal.to_string()), first, second]);
    run(&shop(&model, "api = 'responses'"));
    assert_eq!(
        Vec::from_iter(model.asked().iter().map(|asked| asked.body["include"].is_array())),
        [true, false, false]
    );
}

#[test]
#[ignore = "needs tsc and the official SDKs: cargo xtask test --all"]
fn requests_have_the_types_of_the_official_sdks() {
    let types = [
        "OpenAI.Chat.ChatCompletionCreateParamsNonStreaming",
        "OpenAI.Responses.ResponseCreateParamsNonStreaming",
        "Anthropic.MessageCreateParamsNonStreaming",
    ];
    let mut source =
        "import OpenAI from 'openai';\nimport Anthropic from '@anthropic-ai/sdk';\n".to_owned();
    for (api, name) in APIS.into_iter().zip(types) {
        let bodies = Value::from_iter(exchange(api).1.asked().into_iter().map(|asked| asked.body));
        source += &format!("({bodies:#}) satisfies {name}[];\n");
    }
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(
        program("PROVISO_TEST_NODE_MODULES"),
        folder.path().join("node_modules"),
    )
    .unwrap();
    let check = |source: &str| {
        std::fs::write(folder.path().join("requests.ts"), source).unwrap();
        let mut tsc = std::process::Command::new(folder.path().join("node_modules/.bin/tsc"));
        Ran::of(
            tsc.args(["--strict", "--noEmit", "--skipLibCheck", "requests.ts"])
                .current_dir(folder.path()),
        )
    };
    check(&source).exits(0);
    assert_ne!(check(&source.replace("\"stop_sequences\"", "\"stop\"")).code, 0);
}
