//! A proposal is judged at the time of its decision, however long it took to get there.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::service::{Answer, Service};
use crate::support::{Project, each, has, line};

const SCHEMA: &str = "CREATE TABLE notes (id BIGINT, due TEXT);";

/// It takes a moment, and answers with the time at which it does.
fn slow_clock() -> Service {
    Service::start(|_| {
        std::thread::sleep(Duration::from_millis(20));
        let at = Timestamp::from_microsecond(Timestamp::now().as_microsecond()).unwrap();
        Some(Answer::new(200, json!({"at": at})))
    })
}

fn with_service(service: &Service, action: &str) -> Project {
    let url = service.url();
    Project::new(SCHEMA, &format!("services.api = {{ url = '{url}', timeout = '300s' }}\n{action}"))
}

#[test]
fn a_deadline_that_passes_while_a_fact_is_fetched_has_passed() {
    let counted = "facts.count = { one = 'SELECT count(*) AS n FROM notes WHERE due = ${string(now)}', types.n = 'int' }";
    for (path, more) in [("/", ""), ("/?at=${now}", ""), ("/?at=${now}", counted)] {
        let service = slow_clock();
        let action = format!(
            "[actions.a]
            facts.offer = {{ service = 'api', get = '{path}', returns.fields.at = 'timestamp' }}
            {more}
            checks = [{{ id = 'IN_TIME', require = 'now < offer.at', reason = 'too late' }}]"
        );
        let project = with_service(&service, &action);
        for flags in [&[][..], &["--dry-run"]] {
            let proposal = project.apply_with(&[&line("a", json!({}))], flags).remove(0);
            assert_eq!(proposal["reason"], "too late", "{path} {more} {flags:?}");
        }
        assert_eq!(service.seen().len(), 2, "each proposal asks once");
        project.cli(&["replay", "last"]).exits(0).says("identical");
    }
}

#[test]
fn slow_facts_end_with_the_time_limit() {
    let service = Service::start(|_| {
        std::thread::sleep(Duration::from_millis(500));
        Some(Answer::new(200, json!({"n": 1})))
    });
    let action = "limits.time = '1s'
        [actions.a]
        facts.all = { each = 'range(100)', service = 'api', get = '/${item}', returns.fields.n = 'int' }
        checks = [{ id = 'ALL', require = 'all.size() == 100' }]";
    let proposal = with_service(&service, action).propose("a", json!({}));
    assert_eq!(proposal["outcome"], "rejected");
    has(&proposal["reason"], "`limits.time`");
    // Eight go out at a time.
    assert!(service.seen().len() <= 3 * 8, "{:?}", service.lines());
}

const HELD: &str = r#"
    [actions.a]
    facts.note.one = "SELECT id FROM notes WHERE due IS NULL"
    facts.start.value = "now + duration(string(note.id) + 'h')"
    facts.due.value = "start + duration('24h')"
    hold_if = "true"
    effects = [{ sql = "INSERT INTO notes VALUES (${int(due)}, ${string(due)})" }]"#;

fn held() -> (Project, String) {
    let project = Project::new(&format!("{SCHEMA} INSERT INTO notes VALUES (1, NULL);"), HELD);
    let proposal = project.apply_with(&[&line("a", json!({}))], &["--now", "2099-01-01T00:00:00Z"]);
    let id = proposal[0]["id"].as_str().unwrap().to_owned();
    (project, id)
}

fn approve(project: &Project, id: &str) -> Value {
    project.cli(&["approve", id, "--by", "boss", "--now", "2099-01-02T00:00:00Z", "--json"]).json()
}

#[test]
fn a_hold_whose_effect_uses_a_fact_made_from_now_is_approved() {
    let (project, id) = held();
    let holds = project.cli(&["holds", "--json"]).exits(0).json();
    has(&holds["holds"][0]["effects"][0]["values"][1], "${string(due)} due=${start + ");
    assert_eq!(approve(&project, &id)["outcome"], "applied");
    assert_eq!(
        project.rows("SELECT due FROM notes WHERE id > 1"),
        json!([["2099-01-03T01:00:00Z"]])
    );
}

#[test]
fn only_the_clock_may_move_such_a_fact() {
    let changes: [fn(&Project); 2] = [
        |project| project.execute("UPDATE notes SET id = 2"),
        |project| project.edit("proviso.toml", "24h", "48h"),
    ];
    let outcomes = changes.map(|change| {
        let (project, id) = held();
        change(&project);
        approve(&project, &id)
    });
    assert_eq!(each(&json!(outcomes), "stage"), json!(["review", "review"]));
}
