//! No hash covers a hold's row or the outbox's, so each is compared with the ledger before it is
//! acted on.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::service::{Answer, Service};
use crate::support::{Project, Ran};

const MANIFEST: &str = r#"
    caller.user = "string"
    services.bank.url = "URL"

    [actions.credit]
    args.cents = "int"
    hold_if = "true"
    effects = [{ sql = "INSERT INTO credits VALUES (${caller.user}, ${args.cents})" }]

    [actions.pay]
    args.cents = "int"
    [[actions.pay.effects]]
    service = "bank"
    method = "POST"
    path = "/payments"
    json = { to = "${caller.user}", cents = "${args.cents}" }
    on_success = "INSERT INTO credits VALUES (${caller.user}, ${args.cents})""#;

/// Of the amount, and of who gets it. Neither can occur in an id, a hash or a time by chance.
const EDITS: [(&str, &str); 2] = [("6100610061", "7000700070"), ("owner", "stranger")];

struct Bank {
    project: Project,
    service: Service,
    status: Arc<AtomicU16>,
}

impl Bank {
    fn new() -> Self {
        let status = Arc::new(AtomicU16::new(200));
        let answer = status.clone();
        let service = Service::start(move |_| Some(Answer::new(answer.load(SeqCst), json!({}))));
        let schema = "CREATE TABLE credits (who TEXT, cents BIGINT);";
        let project = Project::new(schema, &MANIFEST.replace("URL", &service.url()));
        Self { project: project.caller("user=owner"), service, status }
    }

    #[track_caller]
    fn propose(&self, action: &str, outcome: &str) -> String {
        let proposal = self.project.propose(action, json!({"cents": 6_100_610_061_i64}));
        assert_eq!(proposal["outcome"], outcome, "{proposal}");
        proposal["id"].as_str().unwrap().to_owned()
    }

    /// A payment that the service has answered with this status. From now on it answers 200.
    fn pending(&self, status: u16) -> String {
        self.status.store(status, SeqCst);
        let id = self.propose("pay", "pending");
        self.status.store(200, SeqCst);
        id
    }

    #[track_caller]
    fn edit(&self, table: &str, (old, new): (&str, &str)) {
        let found = format!("SELECT count(*) FROM {table} WHERE body LIKE '%{old}%'");
        assert_eq!(self.project.rows(&found), json!([[1]]), "the row has no `{old}`");
        self.project.execute(&format!("UPDATE {table} SET body = replace(body, '{old}', '{new}')"));
    }

    fn credits(&self) -> Value {
        self.project.rows("SELECT * FROM credits")
    }

    /// Asserts that the command sends nothing and credits nothing.
    #[track_caller]
    fn does_nothing(&self, args: &[&str]) -> Ran {
        let before = (self.service.lines(), self.credits());
        let ran = self.project.cli(args);
        assert_eq!((self.service.lines(), self.credits()), before, "{ran:#?}");
        ran
    }

    #[track_caller]
    fn refuses(&self, args: &[&str]) {
        assert_ne!(self.does_nothing(args).says("ledger").code, 0);
    }
}

#[test]
fn an_edited_hold_is_not_paid_and_can_be_denied() {
    for edit in EDITS {
        let bank = Bank::new();
        let id = bank.propose("credit", "held");
        bank.edit("proviso_holds", edit);
        bank.refuses(&["approve", &id, "--by", "manager"]);
        bank.does_nothing(&["deny", &id, "--by", "manager"]).exits(0).says("rejected");
        assert_eq!(bank.project.cli(&["holds", "--json"]).exits(0).json()["holds"], json!([]));
        bank.project.cli(&["verify"]).exits(0);
    }
}

#[test]
fn a_hold_that_is_put_back_after_its_decision_is_not_paid() {
    for decision in ["deny", "approve"] {
        let bank = Bank::new();
        let id = bank.propose("credit", "held");
        bank.project.execute("CREATE TABLE saved AS SELECT * FROM proviso_holds");
        bank.project.cli(&[decision, &id, "--by", "manager"]).exits(0);
        bank.project.execute("INSERT INTO proviso_holds SELECT * FROM saved");
        assert_ne!(bank.does_nothing(&["approve", &id, "--by", "manager"]).code, 0);
    }
}

#[test]
fn an_edited_request_is_not_sent() {
    for edit in EDITS {
        let bank = Bank::new();
        bank.pending(429);
        bank.edit("proviso_outbox", edit);
        bank.refuses(&["outbox", "deliver"]);
    }
}

#[test]
fn an_edited_request_in_doubt_is_not_credited() {
    for edit in EDITS {
        let bank = Bank::new();
        let id = bank.pending(500);
        bank.edit("proviso_outbox", edit);
        bank.refuses(&["outbox", "resolve", &id, "--applied"]);
    }
}

#[test]
fn a_request_that_is_put_back_after_it_was_sent_is_not_sent_again() {
    let bank = Bank::new();
    bank.pending(429);
    bank.project.execute("CREATE TABLE saved AS SELECT * FROM proviso_outbox");
    bank.project.cli(&["outbox", "deliver"]).exits(0);
    assert_eq!(bank.credits(), json!([["owner", 6_100_610_061_i64]]));
    bank.project.execute("INSERT INTO proviso_outbox SELECT * FROM saved");
    bank.does_nothing(&["outbox", "deliver"]);
}

/// A bank whose one hold has taken a key and a whole budget, and whose row then got this body.
fn with_an_edited_reservation(body: &str) -> (Bank, String) {
    let bank = Bank::new();
    let limits = "hold_if = 'true'\nonce_per = 'args.cents'\nbudgets = [{ id = 'ONE', max = 1, window = '24h' }]";
    bank.project.edit("proviso.toml", r#"hold_if = "true""#, limits);
    let id = bank.propose("credit", "held");
    bank.propose("credit", "duplicate");
    bank.project.execute(&format!("UPDATE proviso_holds SET body = {body}"));
    (bank, id)
}

#[test]
fn denying_an_edited_hold_frees_just_what_it_had_reserved() {
    let (bank, id) = with_an_edited_reservation(r#"replace(body, '"key":"', '"key":"x')"#);
    bank.project.cli(&["deny", &id, "--by", "manager"]).exits(0).says("rejected");
    bank.propose("credit", "held");
}

#[test]
fn an_unreadable_hold_runs_out_and_frees_what_it_had_reserved() {
    let (bank, _) = with_an_edited_reservation("'not JSON'");
    bank.project.execute("UPDATE proviso_holds SET expires = 0");
    bank.propose("credit", "held");
}
