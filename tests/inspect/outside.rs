//! Services, the model, holds and reviewers, as `inspect` and its lock see them.

use serde_json::json;

use crate::support::{Project, each};

const SCHEMA: &str = "
CREATE TABLE orders (id TEXT, total DECIMAL(10, 2), card TEXT, state TEXT);
CREATE TABLE failures (id TEXT);";

// Inspection calls none of these addresses.
const MANIFEST: &str = r#"
agent.model = false
model = { url = "http://127.0.0.1:1/v1", name = "small", key = { env = "MODEL_KEY" }, calls = 5 }
reviewers.second = { component = "second.wasm", model = true, config.strict = true }
services.bank = { url = "http://127.0.0.1:2", headers.Authorization = { env = "BANK_KEY" }, idempotency_header = "Key" }
services.spare.url = "http://127.0.0.1:3"

[actions.pay]
args.id = "string"
facts.order.one = "SELECT * FROM orders WHERE id = ${args.id} AND state = 'open'"
facts.risk = { service = "bank", get = "/risk/${args.id}", returns = "int" }
checks = [{ id = "CHK_OPEN", require = "order != null && risk < 5" }]
once_per = "args.id"
hold_if = "order.total > 75 || risk > 2"
review = ["second"]

[[actions.pay.effects]]
service = "bank"
method = "POST"
path = "/pay"
form.cents = "${int(order.total * 100)}"
success_if = "response.status == 201"
on_success = "UPDATE orders SET state = 'paid' WHERE id = ${args.id}"
on_failure = "INSERT INTO failures VALUES (${args.id})"
"#;

#[test]
fn the_text_the_json_and_the_picture_show_what_leaves_and_who_decides() {
    let project = Project::new(SCHEMA, MANIFEST);
    let text = project.cli(&["inspect"]).exits(0).out;
    assert_eq!(
        &text[text.find("Can propose").unwrap()..],
        "Can propose
  pay
    checks    CHK_OPEN
    once per  args.id
    shares    once_per with other agents
    reviewers second
    held if   order.total > 75 || risk > 2
    steering  untrusted text CAN steer it with no person asked
    writes    failures, orders, service bank
    at most   proposals: 1000 a run; unbounded over time
              order.total: unbounded in a proposal; 75 a proposal without approval; unbounded in a run; unbounded over time

Checks that a proposal can affect
  orders.state
    set by      pay
    read by     pay: CHK_OPEN, hold_if

Data can leave
  to the caller, in the agent's answer
  to service bank (http://127.0.0.1:2), by pay, with NO check first
    request   bank GET /risk/${args.id}
    data      args.id
  to service bank (http://127.0.0.1:2), by pay, once the checks pass
    request   bank POST /pay
    data      int(order.total * 100)
  to the model (http://127.0.0.1:1/v1), by reviewer second, once the checks pass
    data      all that it is told or can read
"
    );
    let printed = project.cli(&["inspect", "--json"]).json();
    assert_eq!(each(&printed["exits"], "checked"), json!([false, true, true]));
    assert_eq!(
        printed["actions"][0]["worst_case"]["without_approval"],
        json!({"order.total": "75"})
    );
    let picture = project.cli(&["inspect", "--mermaid"]).exits(0);
    picture
        .says("\"approver\"")
        .says("reviewed by")
        .says("sends unchecked")
        .says(">\"the model\"]");
}

#[test]
fn a_business_key_that_the_agent_cannot_vary_allows_one_proposal_a_run() {
    let project = Project::new(SCHEMA, MANIFEST);
    project.edit("proviso.toml", "once_per = \"args.id\"", "once_per = 'run.id'");
    project.cli(&["inspect"]).says("proposals: 1 a run");
}

#[test]
fn the_lock_holds_all_of_it() {
    let project = Project::new(SCHEMA, MANIFEST);
    project.cli(&["inspect", "--lock"]).exits(0);
    let original = project.read("proviso.toml");
    let locked = |old: &str, new: &str| {
        project.write("proviso.toml", &original);
        project.edit("proviso.toml", old, new);
        project.cli(&["inspect", "--locked"])
    };
    let leak =
        "facts.leak = { service = 'bank', get = '/${order.card}', returns = 'int' }\nchecks =";
    for (old, new, change) in [
        ("0.1:2", "0.1:4", "services.bank.url was"),
        ("BANK_KEY", "ROOT_KEY", "services.bank.headers was"),
        ("service = \"bank\"\n", "service = 'spare'\n", "services.spare is new"),
        ("checks =", leak, "actions.pay.gets now has `bank GET /${order.card}`"),
        ("\"/pay\"", "'/pay/more'", "effects now has `bank POST /pay/more"),
        ("form.cents", "form.card = '${order.card}'\nform.cents", "${order.card}"),
        (", idempotency_header = \"Key\"", "", "no longer has `- tried for 3600s under Key`"),
        ("success_if", "retry_for = '48h'\nsuccess_if", "now has `- tried for 172800s under Key`"),
        ("success_if", "retry_if = 'true'\nsuccess_if", "now has `- retry_if true`"),
        ("== 201", "== 200", "now has `- success_if response.status == 200`"),
        ("'paid'", "'open'", "now has `- on_success UPDATE orders SET state = 'open'"),
        ("on_failure", "# on_failure", "no longer has `- on_failure INSERT"),
        ("once_per", "# once_per", "actions.pay.once_per was dropped"),
        ("> 75", "> 750", "actions.pay.hold_if was"),
        ("hold_if", "# hold_if", "actions.pay.hold_if was dropped"),
        ("review =", "# review =", "actions.pay.review.second was dropped"),
        ("second.wasm", "lax.wasm", "reviewers.second.component was"),
        ("strict = true", "strict = false", "reviewers.second.config.strict was"),
        ("agent.model = false", "", "model.used_by now has `the agent`"),
        ("0.1:1", "0.1:5", "model.url was"),
        ("calls = 5", "calls = 6", "model.calls was 5, and is now 6"),
    ] {
        locked(old, new).exits(1).says(change);
    }
    let pinned = format!("sha256 = '{}', component", "0".repeat(64));
    for (old, new) in [
        ("calls = 5", "calls = 4"),
        ("model = true", "model = false"),
        ("component", &pinned),
        ("agent.model", "agent.actions = []\nagent.model"),
    ] {
        locked(old, new).exits(0).says("out of date");
    }
}
