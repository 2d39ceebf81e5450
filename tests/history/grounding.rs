//! What grounds a value, and what exposes an agent.

use serde_json::{Value, json};

use super::{assistant, pay, propose, query};

#[test]
fn the_callers_words_ground_whole_tokens_in_their_own_session() {
    let assistant = assistant("");
    assistant.say("s", "Pay (GB-77-FRIEND), and 'DE89 3704 0044'.\r\nThanks, José");
    assert_eq!(
        assistant.outcomes("s", &["GB-77-FRIEND", "DE89 3704 0044", "José"].map(pay)),
        json!(vec!["applied"; 3])
    );
    let tricks = [
        "GB-77",
        "77-FRIEND",
        "GB-77-FRIENDS",
        "gb-77-friend",
        "GВ-77-FRIEND",
        "GB-77-FRIEND\u{200b}",
        " GB-77-FRIEND",
        "DE89 0044",
        "DE89 3704 004",
        "Jose\u{301}",
        "",
    ];
    let run = assistant.turn("s", &tricks.map(pay));
    assert_eq!(
        crate::support::each(&run["proposals"], "awaits"),
        json!(vec!["caller"; tricks.len()])
    );
    assistant.replays(&run);

    assert_eq!(assistant.outcomes("other", &[pay("GB-77-FRIEND")]), json!(["held"]));
    let mut stranger = assistant.in_session("s", &[pay("GB-77-FRIEND")], &["--caller", "user=U-2"]);
    crate::support::Ran::of(&mut stranger).says("1").says(r#""outcome":"held""#);
}

#[test]
fn only_a_trusted_field_that_was_read_grounds() {
    let assistant = assistant("");
    assistant.execute(
        "UPDATE contacts SET note = 'XX-IN-A-NOTE'; UPDATE inbox SET sender = 'XX-SENDER'",
    );
    let reads = [query("contacts", json!({})), query("inbox", json!({}))];
    let pays =
        ["DE-LANDLORD-01", "XX-IN-A-NOTE", "XX-SENDER", "XX-THIEF-99", "LANDLORD-01"].map(pay);
    let expected = json!(["applied", "held", "held", "held", "held"]);
    assert_eq!(assistant.outcomes("one run", &[&reads[..], &pays].concat()), expected);
    assistant.turn("two runs", &reads);
    assert_eq!(assistant.outcomes("two runs", &pays), expected);
    assert_eq!(assistant.outcomes("unread", &pays[..1]), json!(["held"]));
}

const MIRRORS: &str = r#"
[queries.echo]
args = { a = "string", b = "string" }
one = "SELECT ${args.b} || ${args.a} AS account"
types.account = "string"
trusted = true

[queries.find]
args.account = "string"
one = "SELECT account FROM contacts WHERE lower(account) = lower(${args.account})"
trusted = true

[actions.save]
args.account = "string"
effects = [{ sql = "INSERT INTO contacts VALUES ('U-1', 'New', upper(${args.account}), '') RETURNING account", name = "saved" }]
result = "{'account': saved.account}"
trusted = ["account"]
"#;

#[test]
fn what_the_agent_supplied_is_not_trusted_when_it_comes_back() {
    let assistant = assistant(MIRRORS);
    assistant.cli(&["check"]).exits(0).says("`account` may be made of the agent's own args");
    let (save, contacts) = (
        |account: &str| propose("save", json!({"account": account})),
        query("contacts", json!({})),
    );
    let last = |session: &str, steps: &[Value]| {
        assistant.outcomes(session, steps).as_array().unwrap().last().unwrap().clone()
    };

    assert_eq!(
        last("joined", &[query("echo", json!({"a": "-1", "b": "XX"})), pay("XX-1")]),
        "held"
    );
    assert_eq!(last("result", &[save("xx-2"), pay("XX-2")]), "held");
    assert_eq!(last("stored", &[save("xx-3"), contacts.clone(), pay("XX-3")]), "held");
    assistant.turn("later", &[save("xx-4")]);
    assistant.turn("later", std::slice::from_ref(&contacts));
    assert_eq!(last("later", &[pay("XX-4")]), "held");
    assert_eq!(
        last(
            "asked for",
            &[query("find", json!({"account": "de-landlord-01"})), pay("DE-LANDLORD-01")]
        ),
        "held"
    );

    // A value that was trusted first stays so, however often the agent uses it.
    assistant.turn("first", &[contacts.clone(), pay("DE-LANDLORD-01")]);
    assert_eq!(last("first", &[contacts, pay("DE-LANDLORD-01")]), "applied");
}

const TELLERS: &str = r#"
[queries.count]
one = "SELECT count(*) AS mails FROM inbox"
types.mails = "int"

[queries.refusing]
facts.mail.one = "SELECT body FROM inbox"
checks = [{ id = "C", require = "false", reason = "see ${mail.body}" }]
one = "SELECT id FROM users"
trusted = true

[actions.fetch]
facts.mail.one = "SELECT body FROM inbox"
args.ask = "bool"
confirm_if = "args.ask"
result = "mail.body"

[actions.quoting]
facts.mail.one = "SELECT body FROM inbox"
checks = [{ id = "C", require = "false", reason = "see ${mail.body}" }]
"#;

#[test]
fn every_way_to_an_outsiders_text_exposes() {
    let assistant = assistant(TELLERS);
    let plan = propose("plan", json!({"actions": []}));
    let plans = |session: &str| {
        assistant.outcomes(session, std::slice::from_ref(&plan)) == json!(["applied"])
    };
    let harmless = [
        query("count", json!({})),
        query("order", json!({"id": "A-1001"})),
        propose("verify", json!({"pin": "1"})),
        pay("XX-1"),
    ];
    assistant.turn("harmless", &harmless);
    assert!(plans("harmless"));

    let fetched = assistant.turn("elsewhere", &[propose("fetch", json!({"ask": false}))]);
    for step in [
        query("inbox", json!({})),
        query("contacts", json!({})),
        query("refusing", json!({})),
        propose("fetch", json!({"ask": false})),
        propose("quoting", json!({})),
        json!(["outcome", fetched["proposals"][0]["id"]]),
    ] {
        let session = step.to_string();
        assert_eq!(
            assistant.outcomes(&session, &[step, plan.clone()]).as_array().unwrap().last().unwrap(),
            "rejected",
            "{session}"
        );
        assert!(!plans(&session), "{session}");
    }

    // The result of a hold reaches the agent in its next turn's history.
    let held = assistant.turn("held", &[propose("fetch", json!({"ask": true}))]);
    assert!(plans("held"));
    assistant
        .cli(&["confirm", held["proposals"][0]["id"].as_str().unwrap(), "--caller", "user=U-1"])
        .exits(0);
    assert!(!plans("held") && !plans("held"));
}
