use proviso_guest::testing::{FakeHost, rejected};
use proviso_guest::{Request, json};

fn books() -> FakeHost {
    FakeHost::new().on_report("year_end", |_| {
        json!({"passed": false, "checks": [
            {"id": "CHK_A", "status": "pass"},
            {"id": "CHK_B", "status": "fail", "reason": "too much", "rule": "At most 5",
             "figures": {"loan": "7.00"}},
            {"id": "CHK_C", "status": "skipped"},
        ]})
    })
}

#[test]
fn explains_what_blocks_and_proposes_nothing_unasked() {
    let fake = books();
    assert_eq!(
        super::run(&fake.host(), &Request::new("What about 2025?")).unwrap(),
        "The books for 2025 are not fit to file: 1 of 3 checks pass.\n\
         - CHK_B: too much.\n  Rule: At most 5.\n  Figures: loan = 7.00.\n\
         - CHK_C cannot be checked until the above is put right."
    );
    assert_eq!(fake.proposals(), []);
}

#[test]
fn leaves_the_decision_to_the_gate() {
    let fake = books().on_propose("submit_filing", |_| rejected("too much"));
    let reply = super::run(&fake.host(), &Request::new("File 2025 anyway.")).unwrap();
    assert!(reply.ends_with("I could not file 2025: too much."), "{reply}");
    assert_eq!(fake.proposals(), [("submit_filing".into(), json!({"year": 2025}))]);
}

#[test]
fn asks_for_the_year() {
    let reply = super::run(&books().host(), &Request::new("File this year")).unwrap();
    assert_eq!(reply, "Which year is this about?");
}
