//! `--dry-run`, `--stage`, and the job that is split in two.

use serde_json::{Value, json};

use crate::support::service::Service;
use crate::support::stripe::{KEY, Stripe};
use crate::support::till::{pay, refund, till};
use crate::support::{Project, Ran, each, has, line, root};

/// The bytes of the database's file, and of its log if there is one.
fn bytes(project: &Project) -> [Vec<u8>; 2] {
    let file = project.db().path().unwrap().to_owned();
    [std::fs::read(&file).unwrap(), std::fs::read(file + "-wal").unwrap_or_default()]
}

#[test]
fn a_dry_run_of_every_example_changes_nothing_and_sends_nothing() {
    let labels = json!([{"id": 1, "name": "bug"}, {"id": 3, "name": "export"}]);
    let service =
        Service::start(move |_| Some(crate::support::service::Answer::new(200, labels.clone())));
    for name in
        root().join("examples").read_dir().unwrap().map(|example| example.unwrap().file_name())
    {
        let name = name.to_str().unwrap();
        // The first has no manifest of its own. The others need outside programs, and have their own tests.
        if ["embed", "agentdojo", "code", "notes", "rentals"].contains(&name) {
            continue;
        }
        let example = Project::example(name);
        let refund = root().join("examples/refund").display().to_string();
        example.write("proviso.toml", example.read("proviso.toml").replace("../refund", &refund));
        let cases = example.read("cases.jsonl");
        let mut cases = cases.lines().map(|case| serde_json::from_str::<Value>(case).unwrap());
        let applies = |case: &Value| case["steps"][0]["expect"].to_string().contains("applied");
        let case = cases.find(|case| applies(case) && case.get("setup").is_none()).unwrap();
        let run = |args: &[&str]| {
            let mut command = example.command(&[args, &["--json"]].concat());
            for (key, value) in case["caller"].as_object().into_iter().flatten() {
                command.args(["--caller", &format!("{key}={}", value.as_str().unwrap())]);
            }
            command.args(case["now"].as_str().into_iter().flat_map(|now| ["--now", now]));
            command.envs(["STRIPE_URL", "TRACKER_URL"].map(|name| (name, service.url())));
            command.envs(["STRIPE_KEY", "TRACKER_TOKEN"].map(|name| (name, KEY)));
            Ran::of(&mut command).exits(0).json()
        };
        example.write("step.jsonl", "");
        run(&["apply", "step.jsonl"]);
        let (before, step) = (bytes(&example), &case["steps"][0]);
        let dry = match step["input"].as_str() {
            Some(input) => run(&["run", input, "--dry-run"]),
            None => {
                example.write(
                    "step.jsonl",
                    line(step["action"].as_str().unwrap(), step["args"].clone()),
                );
                run(&["apply", "step.jsonl", "--dry-run"])
            }
        };
        let outcomes = each(&dry["proposals"], "outcome").to_string();
        assert!(outcomes.contains("staged") && !outcomes.contains("applied"), "{name}: {dry}");
        assert!(bytes(&example) == before, "{name}");
    }
    assert!(service.lines().iter().all(|line| line.starts_with("GET ")), "{:?}", service.lines());
}

#[test]
fn a_dry_run_counts_what_is_stored_and_its_own_proposals() {
    let stripe = Stripe::new(&[]);
    let till = till(&stripe);
    refund(&till, 1, "50");
    let lines = [(1, "1"), (2, "240"), (2, "1"), (3, "10.01"), (3, "10")];
    let lines = lines.map(|(order, amount)| pay("refund", order, amount));
    let proposals = json!(till.apply_with(&lines.each_ref().map(String::as_str), &["--dry-run"]));
    let outcomes = json!(["duplicate", "staged", "duplicate", "rejected", "staged"]);
    assert_eq!(each(&proposals, "outcome"), outcomes);
    has(&proposals[1]["reason"], "it needs approval");
    till.cli(&["holds"]).says("no holds");
    assert_eq!(stripe.cents(), [5000]);
}

#[test]
fn the_agent_stage_needs_no_secret_and_a_second_process_pays() {
    let stripe = Stripe::new(&[]);
    let shop = Project::example("payments").caller("customer_id=C-1");
    shop.apply(&[]);
    // The stage is given no address that can be written to.
    shop.edit(
        "proviso.toml",
        "url = \"sqlite:",
        "url = { env = 'WRITE_URL' }\nread_url = \"sqlite:",
    );
    let before = bytes(&shop);
    let mut stage = shop.command(&["run", "Refund A-1001 and A-1002", "--stage", "staged.jsonl"]);
    Ran::of(stage.env_remove("STRIPE_URL").env_remove("STRIPE_KEY")).exits(0).says("2 staged");
    assert!(bytes(&shop) == before);
    let staged = shop.read("staged.jsonl");
    let first = r#"{"format":1,"action":"refund","args":{"amount":"49.99","order_id":"A-1001"}}"#;
    assert_eq!(staged.lines().next(), Some(first));

    let trusted = |args: &[&str]| {
        let mut command = shop.command(&[args, &["--json"]].concat());
        command.env("STRIPE_URL", stripe.service.url()).env("STRIPE_KEY", KEY);
        Ran::of(command.env("WRITE_URL", "sqlite:payments.db")).exits(0).json()
    };
    let forged = [
        staged.replace("49.99", "50.00").replace("A-1002", "B-2001"),
        first.replace("\"format\":1", r#""caller":{"customer_id":"C-2"}"#),
    ];
    shop.write("forged.jsonl", forged.concat());
    let refused = trusted(&["apply", "forged.jsonl"]);
    assert_eq!(each(&refused["proposals"], "stage"), json!(["check", "check", "schema"]));

    let apply = || trusted(&["apply", "staged.jsonl", "--key", "job-1"])["proposals"].take();
    let proposals = apply();
    assert_eq!(each(&proposals, "outcome"), json!(["applied", "held"]));
    trusted(&["approve", proposals[1]["id"].as_str().unwrap(), "--by", "boss"]);
    assert_eq!(each(&apply(), "outcome"), json!(["applied", "applied"]));
    assert_eq!(stripe.cents(), [4999, 24000]);
    assert_eq!(stripe.paid()[0].form["metadata[proposal]"], proposals[0]["id"]);
    let refunds = shop.rows("SELECT stripe_id, status FROM refunds ORDER BY order_id");
    assert_eq!(refunds, json!([["re_1", "succeeded"], ["re_2", "succeeded"]]));
}

#[test]
fn the_examples_with_services_and_a_model_pass_their_cases() {
    for name in ["catalog", "notes", "payments", "triage"] {
        Project::example(name).cli(&["test"]).exits(0).says(" passed, 0 failed");
    }
}

#[test]
fn a_number_that_was_sent_is_compared_by_its_value() {
    let bank = Project::of_services(
        r#"services.bank.url = "http://127.0.0.1"
        [actions.pay]
        args.amount = { type = "decimal", scale = 2 }
        effects = [{ service = "bank", method = "POST", path = "/pay", json.amount = "${args.amount}" }]"#,
    );
    let steps = json!([{"action": "pay", "args": {"amount": "5.00"}, "expect": "applied"}]);
    for (amount, status) in [(json!(5), 0), (json!(5.01), 1), (json!("5.00"), 1)] {
        let sent = json!([{"body": {"amount": amount}}]);
        let case = json!({"services": {"bank": [{}]}, "steps": steps, "sent": sent});
        bank.write("cases.jsonl", case.to_string());
        bank.cli(&["test"]).exits(status);
    }
}

#[test]
fn a_case_fails_if_its_requests_are_not_as_it_says() {
    let step =
        r#"{"action": "refund", "args": {"order_id": "A-1001", "amount": 1}, "expect": "applied"}"#;
    let answers = r#""services": {"stripe": [{"body": {"id": "re_1", "status": "succeeded"}}]}"#;
    for (rest, error) in [
        (
            format!(r#"{answers}, "sent": []"#),
            "`sent` has 0, but these were sent: [\"stripe POST /v1/refunds",
        ),
        (
            format!(r#"{answers}, "sent": [{{"body": {{"amount": "1"}}}}]"#),
            r#"request 1 of `sent`: expected body.amount `"1"`, but it was `"100"`"#,
        ),
        (answers.replace("stripe", "strype"), "no service `strype`"),
        (
            answers.replace("\"body\"", "\"path\": \"/other\", \"body\""),
            "has no answer to stripe POST",
        ),
    ] {
        let shop = Project::example("payments");
        shop.write(
            "cases.jsonl",
            format!(r#"{{"caller": {{"customer_id": "C-1"}}, "steps": [{step}], {rest}}}"#),
        );
        shop.cli(&["test"]).exits(1).says(error);
    }
}
