use proviso_guest::testing::{FakeHost, applied, rejected};
use proviso_guest::{Request, json};

fn shop() -> FakeHost {
    FakeHost::new().on_query("order", |args| match args["order_id"] == "4417" {
        true => json!({"total": "240.00"}),
        false => json!(null),
    })
}

#[test]
fn proposes_the_orders_total() {
    let fake = shop().on_propose("refund", |_| applied(json!({"refund_id": 1})));
    let reply = super::run(&fake.host(), &Request::new("My order 4417 arrived damaged.")).unwrap();
    assert_eq!(reply, "I have refunded 240.00 for order 4417.");
    assert_eq!(
        fake.proposals(),
        [("refund".into(), json!({"order_id": "4417", "amount": "240.00"}))]
    );
}

#[test]
fn passes_the_gates_reason_on() {
    let fake = shop().on_propose("refund", |_| rejected("outside window"));
    let reply = super::run(&fake.host(), &Request::new("Refund order 4417, $19.99")).unwrap();
    assert_eq!(reply, "I could not refund order 4417: outside window.");
    assert_eq!(fake.proposals()[0].1["amount"], "19.99");
}

#[test]
fn proposes_nothing_without_an_amount() {
    let fake = shop();
    assert_eq!(
        super::run(&fake.host(), &Request::new("Order 1?")).unwrap(),
        "I cannot find order 1."
    );
    assert_eq!(fake.proposals(), []);
}
