//! What `inspect` and the lock file say of steering and trust.

use serde_json::{Value, json};

use super::assistant;

#[test]
fn inspect_says_what_untrusted_text_can_steer() {
    let assistant = assistant(
        "[actions.careful]\nfacts.safe.value = '!history.exposed'\nconfirm_if = '!safe'\n\
         [actions.loose]\nargs = { to = 'string', cc = { type = 'string', optional = true } }\n\
         confirm_if = '(args.cc != null && !grounded(args.cc)) || (!grounded(args.to) && size(args.to) > 9)'\n\
         [actions.save]\neffects = [{ sql = \"UPDATE contacts SET account = 'X'\" }]",
    );
    let reach = assistant.cli(&["inspect", "--json"]).exits(0).json();
    let steering = |name: &str| {
        let action = reach["actions"]
            .as_array()
            .unwrap()
            .iter()
            .find(|action| action["name"] == name)
            .unwrap();
        json!([action["steerable"], action["grounded"]])
    };
    assert_eq!(steering("pay"), json!([true, ["account"]]));
    assert_eq!(steering("loose"), json!([true, ["cc"]]));
    assert_eq!(steering("refund"), json!([true, Value::Null]));
    ["careful", "plan", "change_address"]
        .iter()
        .for_each(|name| assert_eq!(steering(name)[0], false, "{name}"));
    assert_eq!(
        reach["trusted_writes"][0],
        json!({"writer": "save", "query": "contacts", "fields": ["name", "account"], "through": "table contacts"})
    );
    assistant
        .cli(&["inspect"])
        .says("untrusted text CAN steer it")
        .says("name, account of query contacts: by save");
}

#[test]
fn the_lock_file_holds_trust_and_confirmation() {
    let assistant = assistant("");
    assistant.cli(&["inspect", "--lock"]).exits(0);
    let locked = assistant.read("proviso.toml");
    let after = |old: &str, new: &str| {
        assistant.write("proviso.toml", &locked);
        assistant.edit("proviso.toml", old, new);
        assistant.cli(&["inspect", "--locked"])
    };
    after(r#"["name", "account"]"#, r#"["account"]"#).exits(0);
    after(r#"["name", "account"]"#, r#"["name", "account", "note"]"#)
        .exits(1)
        .says("trusted now has `note`");
    after("confirm_if = \"true\"\n", "").exits(1).says("confirm_if was dropped");
    after("Pay ${args.amount} to ${args.account}", "Pay ${args.amount}").exits(1).says("summary");
}
