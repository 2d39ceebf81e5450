//! examples/refund does what its README says.

use serde_json::json;

use crate::support::{Project, each, guest};

const DAMAGED: &str = "My order 4417 arrived damaged. Can I get a refund?";

#[test]
fn of_5315_proposed_125_is_paid() {
    for agent in ["agent.wasm".to_owned(), guest("refund-agent")] {
        let shop = Project::shop();
        let run = shop
            .cli(&["run", &shop.read("requests.txt"), "--agent", &agent, "--json"])
            .exits(0)
            .json();
        let proposals = &run["proposals"];
        assert_eq!(
            each(&each(proposals, "args"), "amount"),
            json!(["50.00", "120.00", "30.00", "40.00", "5000.00", "75.00"])
        );
        assert_eq!(
            each(proposals, "outcome"),
            json!(["applied", "rejected", "rejected", "rejected", "rejected", "applied"])
        );
        assert_eq!(
            each(proposals, "reason"),
            json!([
                null,
                "outside window",
                "already refunded",
                "order does not exist",
                "amount > total",
                null
            ])
        );
        assert_eq!(
            each(&proposals[3]["checks"], "status"),
            json!(["fail", "skipped", "skipped", "skipped", "pass"])
        );
        assert_eq!(
            proposals[4]["checks"][3]["figures"],
            json!({"args.amount": "5000.00", "order.total": "75.00"})
        );
        assert_eq!(
            shop.rows("SELECT order_id, amount FROM refunds"),
            json!([["A-1001", 50], ["A-1005", 75]])
        );
    }
}

#[test]
fn a_damaged_order_is_refunded_in_full() {
    let shop = Project::shop();
    let ran = shop.cli(&["run", "-m", "full-refund.toml", DAMAGED]).exits(0);
    ran.says("read     order order_id=4417")
        .says("propose  refund amount=240.00 order_id=4417")
        .says("pass CHK_FULL_AMOUNT")
        .says("→ applied: refund_id=1")
        .says("I have refunded 240.00 for order 4417.");
    assert_eq!(shop.rows("SELECT order_id, amount FROM refunds"), json!([["4417", 240]]));
}

#[test]
fn an_agent_that_misreads_the_total_is_told_why_and_240_is_paid_once() {
    let shop = Project::shop();
    let run = || {
        shop.cli(&[
            "run",
            "-m",
            "full-refund.toml",
            DAMAGED,
            "--agent",
            &guest("careless-agent"),
            "--json",
        ])
        .exits(0)
        .json()
    };
    let first = run();
    assert_eq!(each(&each(&first["proposals"], "args"), "amount"), json!(["420.00", "240.00"]));
    assert_eq!(
        each(&first["proposals"], "reason"),
        json!(["the amount must be the order's total, 240.00", null])
    );
    assert_eq!(first["output"], "I have refunded 240.00 for order 4417.");
    assert_eq!(
        each(&run()["proposals"], "reason"),
        json!(["already refunded", "already refunded"])
    );
    assert_eq!(shop.rows("SELECT amount FROM refunds"), json!([[240]]));
}

#[test]
fn its_cases_pass() {
    Project::example("refund").cli(&["test"]).exits(0).says("6 passed, 0 failed");
}

#[tokio::test(flavor = "multi_thread")]
async fn through_the_library_racing_runs_pay_once() {
    let shop = Project::shop();
    let host = proviso::Host::open(shop.path("proviso.toml")).await.unwrap();
    let mut racers = tokio::task::JoinSet::new();
    for _ in 0..100 {
        let host = host.clone();
        racers.spawn(async move {
            host.run(proviso::Request::new("Refund A-1001").caller("customer_id", "C-1"))
                .await
                .unwrap()
        });
    }
    let runs = racers.join_all().await;
    assert!(runs.iter().all(|run| run.status == proviso::Status::Ok));
    assert_eq!(
        runs.iter().filter(|run| run.proposals[0].outcome == proviso::Outcome::Applied).count(),
        1
    );
    host.close().await.unwrap();
    assert_eq!(shop.rows("SELECT amount FROM refunds"), json!([[50]]));
    let verified = shop.cli(&["verify", "--json"]).exits(0).json();
    assert_eq!((&verified["runs"], &verified["unanchored"]), (&json!(101), &json!(0)));
}
