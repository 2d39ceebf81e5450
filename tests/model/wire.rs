//! What goes to an endpoint, and the forms in which its replies are understood.

use rigs::fake_model::{Answer, FakeModel, message, says};
use serde_json::{Value, json};

use super::{REFUND, calls, chat, hello, run, shop};
use crate::support::{Ran, each, guest, has};

fn last_message(request: &Value) -> &Value {
    request["messages"].as_array().unwrap().last().unwrap()
}

#[test]
fn the_catalog_becomes_tools_and_rejections_are_fed_back() {
    let model = FakeModel::playing(&[
        calls("order", r#"{"order_id": "A-1001"}"#),
        calls("refund", r#"{"order_id": "A-1001", "amount": "5000"}"#),
        calls("refund", REFUND),
        says("Refunded."),
    ]);
    let run = run(&shop(&model, "params.temperature = 0.5\nheaders.X-Team = 'shop'"));
    assert_eq!(each(&run["proposals"], "outcome"), json!(["rejected", "applied"]));
    assert_eq!(run["output"], "Refunded.");

    let asked = model.asked();
    let first = &asked[0].body;
    assert!(asked[0].head.starts_with("post /v1/chat/completions "));
    assert!(asked[0].head.contains("x-team: shop") && !asked[0].head.contains("authorization"));
    assert_eq!(
        json!([first["model"], first["temperature"], first["max_tokens"]]),
        json!(["fake", 0.5, 4096])
    );
    let tools = each(&first["tools"], "function");
    assert_eq!(each(&tools, "name"), json!(["refund", "order"]));
    assert_eq!(tools[0]["parameters"]["required"], json!(["order_id", "amount"]));
    has(&first["messages"][0]["content"], "You handle refunds");

    let messages = &asked[1].body["messages"];
    assert_eq!(each(messages, "role"), json!(["system", "user", "assistant", "tool"]));
    assert_eq!(messages[2]["tool_calls"][0]["id"], "c7");
    assert_eq!(messages[3]["tool_call_id"], "c7");
    has(&messages[3]["content"], r#""total":"50.00""#);
    has(&last_message(&asked[2].body)["content"], "more than the order's total");
    has(&last_message(&asked[3].body)["content"], r#""outcome":"applied""#);
}

#[test]
fn arguments_may_be_an_object_and_keep_every_digit() {
    let reply = |amount: &str| {
        let call = format!(
            r#"{{"function": {{"name": "refund", "arguments": {{"order_id": "A-1001", "amount": {amount}}}}}}}"#
        );
        let body = format!(r#"{{"choices": [{{"message": {{"tool_calls": [{call}]}}}}]}}"#);
        Answer::Http(200, "", body)
    };
    let model = FakeModel::playing(&[reply("19.990000000000000001"), reply("19.99"), says("Ok")]);
    let shop = shop(&model, "");
    let proposals = &run(&shop)["proposals"];
    assert_eq!(each(proposals, "stage"), json!(["schema", null]));
    assert_eq!(proposals[1]["args"]["amount"], "19.99");
    assert_eq!(last_message(&model.asked()[1].body)["tool_call_id"], "call_1");
    shop.cli(&["replay", "last"]).exits(0);
}

#[test]
fn a_bad_tool_call_is_explained_to_the_model_and_proposes_nothing() {
    let call = |name, arguments| json!({"function": {"name": name, "arguments": arguments}});
    let all = [call("refund", r#"{"order_id": "A-1"#), call("pay", "{}"), call("order", "")];
    let model = FakeModel::playing(&[message(json!({"tool_calls": all})), says("Sorry.")]);
    assert_eq!(run(&shop(&model, ""))["proposals"], json!([]));
    let told = each(&model.asked()[1].body["messages"], "content");
    has(&told[3], "the arguments are not JSON");
    has(&told[4], "there is no tool");
    has(&told[5], "order_id");
}

#[test]
fn reports_are_tools_too_and_a_shared_name_is_told_apart() {
    let model = FakeModel::playing(&[calls("reports-refund", "{}"), says("No.")]);
    let shop = shop(&model, "");
    shop.append("[[reports.refund.checks]]\nid = 'CHK_OPEN'\nrequire = 'false'\nreason = 'closed'");
    assert_eq!(run(&shop)["proposals"], json!([]));
    has(&last_message(&model.asked()[1].body)["content"], r#""reason":"closed""#);
}

/// What a strict decoder asks of every object in a schema.
fn assert_strict(schema: &Value) {
    if let Some(properties) = schema["properties"].as_object() {
        assert_eq!(schema["required"], json!(properties.keys().collect::<Vec<_>>()));
        assert_eq!(schema["additionalProperties"], false);
        properties.values().for_each(assert_strict);
    }
    schema["anyOf"].as_array().into_iter().flatten().for_each(assert_strict);
    schema.get("items").into_iter().for_each(assert_strict);
}

#[test]
fn json_schema_mode_stands_in_for_tools() {
    let args = json!({"order_id": "A-1001", "amount": "50", "lines": null});
    let model = FakeModel::playing(&[
        says(json!({"step": {"action": "refund", "args": args}})),
        says(json!({"step": {"answer": "Refunded."}})),
    ]);
    let shop = shop(&model, "tools = 'json-schema'");
    let lines =
        "args.lines = { optional = true, of.fields.sku = { type = 'int', optional = true } }";
    shop.edit("policy.toml", "result =", &format!("{lines}\nresult ="));
    let run = run(&shop);
    assert_eq!(each(&run["proposals"], "outcome"), json!(["applied"]));
    assert_eq!(run["output"], "Refunded.");

    let request = &model.asked()[1].body;
    let format = &request["response_format"]["json_schema"];
    assert_eq!(
        json!([request["tools"], format["strict"], format["schema"]["type"]]),
        json!([null, true, "object"])
    );
    assert_strict(&format["schema"]);
    assert!(format["schema"].to_string().contains("sku"));
    assert_eq!(each(&request["messages"], "role"), json!(["system", "user", "assistant", "user"]));
    has(&last_message(request)["content"], "applied");
}

#[test]
fn the_newer_name_of_the_limit_is_used_only_where_the_older_is_refused() {
    let refuses =
        |message: &str| Answer::Http(400, "", json!({"error": {"message": message}}).to_string());
    let model = FakeModel::playing(&[
        refuses("'max_tokens' or 'max_completion_tokens' is too large"),
        refuses("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        says("Hi"),
    ]);
    let answers = shop(&model, "retries = 0").answers(json!([hello(), hello(), hello()]));
    assert_eq!(each(&answers, "content"), json!([null, "Hi", "Hi"]));
    let bodies: Value = model.asked().into_iter().map(|asked| asked.body).collect();
    assert_eq!(each(&bodies, "max_tokens"), json!([4096, 4096, null, null]));
    assert_eq!(each(&bodies, "max_completion_tokens"), json!([null, null, 4096, 4096]));
}

#[test]
fn a_guest_chooses_only_what_is_said() {
    let model = FakeModel::playing(&[says("Hi")]);
    let messages = json!([{"role": "user", "content": "Hello"}]);
    let tool = |name: &str| json!([{"name": name, "parameters": {}}]);
    let image = json!([{"type": "image_url", "image_url": {"url": model.url}}]);
    let requests = [
        json!({"messages": messages, "model": "dearer"}),
        json!({"messages": messages, "url": model.url}),
        json!({"messages": [{"role": "user", "content": image}]}),
        json!({"messages": []}),
        json!({"messages": messages, "max_tokens": 0}),
        json!({"messages": messages, "tools": tool("a b")}),
        json!({"messages": messages, "tools": tool(&"a".repeat(65))}),
        json!({"messages": messages, "tools": tool("a"), "tool_choice": {"name": "b"}}),
    ];
    let answers = shop(&model, "").answers(json!(requests.map(chat)));
    assert_eq!(each(&answers, "code"), json!(vec!["schema"; 8]));
    assert_eq!(model.asked().len(), 0);
}

#[test]
fn the_model_is_off_unless_it_is_granted() {
    let model = FakeModel::playing(&[says("Hi")]);
    let withheld = shop(&model, "");
    withheld.edit("proviso.toml", "[agent]", "[agent]\nmodel = false");
    for shop in [withheld, crate::support::Project::shop()] {
        assert_eq!(shop.answers(json!([hello()]))[0]["code"], "denied");
        shop.cli(&["replay", "last", "--agent", &guest("puppet")]).exits(0);
    }
    assert_eq!(model.asked().len(), 0);
}

#[test]
fn the_key_reaches_neither_the_guest_nor_the_ledger() {
    const KEY: &str = "sk-0a1b2c3d4e5f";
    let error = |status, message: String| {
        Answer::Http(status, "", json!({"error": {"message": message}}).to_string())
    };
    let model = FakeModel::playing(&[
        says(format!("You sent {KEY}")),
        error(400, format!("Bad header: Bearer {KEY}")),
        error(401, format!("Incorrect key: {}…", &KEY[..9])),
    ]);
    let shop = shop(&model, "key = { env = 'TEST_MODEL_KEY' }");
    has(&shop.answers(json!([hello()]))[0]["message"], "TEST_MODEL_KEY, which is not set");

    let steps = json!([hello(), hello(), hello(), ["request"], ["catalog"]]).to_string();
    let mut command = shop.command(&["run", "--agent", &guest("puppet"), &steps]);
    let ran = Ran::of(command.env("TEST_MODEL_KEY", KEY)).exits(0);
    let ran = ran.says("You sent [secret]").says("Bearer [secret]").says("check `model.key`");
    assert!(model.asked()[0].head.contains(&format!("authorization: bearer {KEY}")));

    let ledger = shop.ledger("SELECT body, data FROM entries").to_string();
    assert!(ledger.contains("You sent [secret]"));
    for text in [ran.out, ran.err, ledger] {
        assert!(!text.contains(&KEY[..9]), "{text}");
    }
}
