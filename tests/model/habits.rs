//! What real endpoints do that OpenAI's own does not.

use rigs::fake_model::{Answer, FakeModel, message, ok, says};
use serde_json::{Value, json};

use super::{REFUND, calls, chat, fails, hello, run, shop};
use crate::support::{each, has};

fn call(id: &str, arguments: &str) -> Value {
    json!({"id": id, "index": 0, "type": "function", "function": {"name": "refund", "arguments": arguments}})
}

#[test]
fn what_a_provider_adds_to_a_turn_goes_back_with_it() {
    let mut signed = call("c1", REFUND);
    signed["extra_content"] = json!({"google": {"thought_signature": "c2ln"}});
    let turn = json!({"content": "", "reasoning_content": "Hm.", "annotations": [], "refusal": null, "tool_calls": [signed]});
    let model = FakeModel::playing(&[message(turn), says("Done.")]);
    let shop = shop(&model, "");
    run(&shop);
    signed.as_object_mut().unwrap().remove("index");
    let back = json!({"role": "assistant", "content": null, "reasoning_content": "Hm.", "tool_calls": [signed]});
    assert_eq!(model.asked()[1].body["messages"][2], back);
}

#[test]
fn a_guest_cannot_add_to_a_turn_nor_get_another_runs() {
    let model = FakeModel::playing(&[message(
        json!({"reasoning_content": "Hm.", "tool_calls": [call("c1", "{}")]}),
    )]);
    let shop = shop(&model, "");
    shop.answers(json!([hello()]));
    let told = json!({"id": "c1", "name": "refund", "arguments": "{}", "extra_content": 1});
    shop.answers(json!([chat(
        json!({"messages": [{"role": "assistant", "audio": {"id": "a"}, "tool_calls": [told]}]})
    )]));
    let sent = model.asked()[1].body["messages"].to_string();
    assert!(!["Hm.", "extra_content", "audio"].iter().any(|word| sent.contains(word)), "{sent}");
}

#[test]
fn a_call_that_is_listed_twice_is_one_call_and_no_id_is_used_twice() {
    let other = r#"{"order_id": "A-1004", "amount": "5"}"#;
    let model = FakeModel::playing(&[
        message(json!({"tool_calls": [call("0", REFUND), call("0", REFUND), call("0", other)]})),
        message(json!({"tool_calls": [call("0", "{}")]})),
        says("Done."),
    ]);
    assert_eq!(
        each(&run(&shop(&model, ""))["proposals"], "outcome"),
        json!(["applied", "applied", "rejected"])
    );
    let ids = each(&model.asked()[2].body["messages"], "tool_call_id");
    assert_eq!(ids, json!([null, null, null, "0", "call_1", null, "call_2"]));
}

#[test]
fn quotes_follow_the_declared_type() {
    let line = json!({"type": "object", "properties": {"count": {"type": "integer"}}});
    let properties = json!({
        "count": {"type": "integer"}, "gift": {"anyOf": [{"type": "boolean"}, {"type": "null"}]}, "absent": {"type": "integer"},
        "lines": {"type": "array", "items": line}, "code": {"type": "string"}, "amount": {"type": "string"}, "any": {}, "bad": {"type": "integer"},
    });
    let given = r#"{"count": "5", "gift": "true", "absent": "null", "lines": "[{\"count\": \"2\"}]", "code": "7", "amount": 0.10000000000000000001, "any": "1", "bad": "five"}"#;
    let model = FakeModel::playing(&[calls("book", given)]);
    let tools =
        json!([{"name": "book", "parameters": {"type": "object", "properties": properties}}]);
    let answers = shop(&model, "").answers(json!([chat(
        json!({"messages": [{"role": "user", "content": "Hi"}], "tools": tools})
    )]));
    let mended = r#"{"count":5,"gift":true,"absent":null,"lines":[{"count":2}],"code":"7","amount":"0.10000000000000000001","any":"1","bad":"five"}"#;
    assert_eq!(answers[0]["tool_calls"][0]["arguments"], mended);
}

#[test]
fn every_valid_form_of_a_reply_is_read() {
    let parts = json!([{"type": "thinking", "thinking": []}, {"type": "text", "text": "H"}, {"type": "text", "text": "i"}]);
    let replies = [
        message(json!({"content": parts})),
        message(json!({"content": "", "refusal": "Hi", "tool_calls": null})),
        ok(
            "\u{feff}\n\n{\"error\": null, \"choices\": [{\"message\": {\"content\": \"Hi\"}, \"finish_reason\": \"EOS\"}], \"usage\": null}",
        ),
        ok(
            r#"{"choices": [{"message": {"content": "Hi\ud83d"}}], "usage": {"prompt_tokens": 0, "completion_tokens": 0}}"#,
        ),
        message(json!({"function_call": {"name": "order", "arguments": null}})),
    ];
    let answers = shop(&FakeModel::playing(&replies), "").answers(json!(vec![hello(); 5]));
    assert_eq!(each(&answers, "content"), json!(["Hi", "Hi", "Hi", "Hi\u{fffd}", null]));
    assert_ne!(answers[3]["usage"]["input"], 0);
    assert_eq!(
        answers[4]["tool_calls"],
        json!([{"id": "call_1", "name": "order", "arguments": "{}"}])
    );
}

#[test]
fn half_a_surrogate_pair_in_an_argument_is_refused_by_name() {
    let reply = r#"{"choices": [{"message": {"tool_calls": [{"function": {"name": "refund", "arguments": "{\"order_id\": \"A-1001\ud83d\", \"amount\": \"5\"}"}}]}}]}"#;
    let model = FakeModel::playing(&[ok(reply), says("")]);
    let run = run(&shop(&model, ""));
    has(&run["proposals"][0]["reason"], "half of a surrogate pair");
    assert_eq!(run["output"], "");
    assert_eq!(
        model.asked()[1].body["messages"][2]["tool_calls"][0]["function"]["arguments"],
        "{}"
    );
}

#[test]
fn a_reply_that_was_broken_off_proposes_nothing() {
    let choice = |more: Value| {
        let mut choice =
            json!({"message": {"content": "You will get 1", "tool_calls": [call("c", REFUND)]}});
        choice.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        ok(json!({"choices": [choice]}))
    };
    for reason in ["error", "content_filter", "insufficient_system_resource", "never heard of"] {
        fails(&shop(&FakeModel::playing(&[choice(json!({"finish_reason": reason}))]), ""), reason);
    }
    fails(
        &shop(&FakeModel::playing(&[choice(json!({"error": {"message": "upstream left"}}))]), ""),
        "upstream left",
    );
}

#[test]
fn an_error_keeps_its_reason() {
    const WHY: &str = "no model of that name";
    let errors = [
        (400, json!([{"error": {"message": WHY}}]).to_string()),
        (404, json!({"message": WHY}).to_string()),
        (400, json!({"error": WHY}).to_string()),
        (422, json!({"detail": [{"loc": ["model"], "msg": WHY}]}).to_string()),
        (
            400,
            json!({"error": {"message": "Provider returned error", "metadata": {"raw": WHY}}})
                .to_string(),
        ),
        (400, json!({"Fault": {"Text": WHY}}).to_string()),
        (403, json!({"error": {"message": WHY}}).to_string()),
        (404, WHY.to_owned()),
        (200, json!({"error": {"code": 404, "message": WHY}}).to_string()),
    ];
    let model =
        FakeModel::playing(&errors.clone().map(|(status, body)| Answer::Http(status, "", body)));
    let answers = shop(&model, "").answers(json!(vec![hello(); errors.len()]));
    answers.as_array().unwrap().iter().for_each(|answer| has(&answer["message"], WHY));
    assert_eq!(model.asked().len(), errors.len());
}

#[test]
fn the_models_own_slip_is_tried_again_and_a_refused_setting_is_left_out() {
    let refuses = |error: Value| Answer::Http(400, "", json!({"error": error}).to_string());
    let model = FakeModel::playing(&[
        refuses(json!({"code": "tool_use_failed"})),
        refuses(json!({"message": "Unsupported value: 'temperature' does not support 0"})),
        refuses(json!({"message": "Unsupported parameter: 'stop'"})),
        says("Yes. Observation: made up"),
    ]);
    let request = chat(
        json!({"messages": [{"role": "user", "content": "Hi"}], "temperature": 0, "stop": [" Observation:"]}),
    );
    assert_eq!(
        each(&shop(&model, "").answers(json!([request, request])), "content"),
        json!(["Yes.", "Yes."])
    );
    let bodies = Value::from_iter(model.asked().into_iter().map(|asked| asked.body));
    assert_eq!(each(&bodies, "temperature"), json!([0, 0, null, null, null]));
}

#[test]
fn the_manifests_params_outrank_the_guests() {
    let model = FakeModel::playing(&[says("Hi")]);
    shop(&model, "params.temperature = 0").answers(json!([chat(
        json!({"messages": [{"role": "user", "content": "Hi"}], "temperature": 2})
    )]));
    assert_eq!(model.asked()[0].body["temperature"], 0);
}

#[test]
fn reasoning_that_is_only_in_the_total_is_counted() {
    let usage = json!({"prompt_tokens": 200, "completion_tokens": 100, "total_tokens": 80_300});
    let model = FakeModel::playing(&[ok(
        json!({"choices": [{"message": {"content": "Hi"}}], "usage": usage}),
    )]);
    assert_eq!(
        each(&shop(&model, "tokens = 5000").answers(json!([hello(), hello()])), "code"),
        json!([null, "limit"])
    );
}

#[test]
fn a_step_is_read_through_thoughts_and_a_fence() {
    let model = FakeModel::playing(&[says(
        "<think>Easy.</think>\n```json\n{\"step\": {\"answer\": \"Hello.\"}}\n```",
    )]);
    assert_eq!(run(&shop(&model, "tools = 'json-schema'"))["output"], "Hello.");
}

#[test]
fn only_the_bounds_that_the_author_wrote_are_offered() {
    let model = FakeModel::playing(&[says("Hi")]);
    let shop = shop(&model, "");
    shop.edit("policy.toml", "result =", "args.notes.of = 'string'\nresult =");
    run(&shop);
    let properties = &model.asked()[0].body["tools"][0]["function"]["parameters"]["properties"];
    assert_eq!(properties["notes"], json!({"type": "array", "items": {"type": "string"}}));
    assert_eq!(properties["order_id"]["maxLength"], 32);
}
