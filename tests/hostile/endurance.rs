//! One process goes through every bomb by way of the library, and stays small and in service.

use proviso::{ErrorKind, Host, Outcome, Request, Status};
use serde_json::json;

use super::alone::{alone, kib};
use super::bombs::{self, Bomb, Fate};
use super::guest::{Guest, REFUND};
use crate::support::Project;

const MAX_RESIDENT_KIB: u64 = 208 << 10;

#[test]
fn the_host_stays_small_and_serves_the_next_run() {
    alone(endure());
}

async fn endure() {
    let shop = Project::shop();
    let before = shop.state();
    let honest = Host::open(shop.path("proviso.toml")).await.unwrap();
    for Bomb { name, guest, fate } in bombs::all() {
        let host = open(&shop, &guest).await;
        // One run may be in the sandbox at a time, so the first has to give up its turn.
        for _ in 0..2 {
            match (host.run(request(&guest.input)).await, &fate) {
                (Err(error), Fate::Refused(why)) => assert!(
                    error.kind() == ErrorKind::Agent && error.to_string().ends_with(why),
                    "{name}: {error}"
                ),
                (Ok(run), Fate::Limit(error) | Fate::Trap(error)) => {
                    assert_eq!(run.error.unwrap().lines().next(), Some(*error), "{name}")
                }
                (other, _) => panic!("{name}: {other:?}"),
            }
        }
        let run = honest.run(request("Please refund order A-1003")).await.unwrap();
        assert_eq!(run.proposals[0].reason.as_deref(), Some("already refunded"), "after {name}");
        assert_eq!(shop.state(), before, "after {name}");
        assert!(peak_kib() < MAX_RESIDENT_KIB, "{} KiB after {name}", peak_kib());
    }

    // The host that has just stopped a guest is the one that pays the refund.
    let guest = Guest::puppet(json!([["hoard"]]));
    let host = open(&shop, &guest).await;
    assert_eq!(host.run(request(&guest.input)).await.unwrap().status, Status::Limit);
    let run = host.run(request(&json!([["propose", "refund", REFUND]]).to_string())).await.unwrap();
    assert_eq!((run.status, run.proposals[0].outcome), (Status::Ok, Outcome::Applied));
    assert_eq!(shop.rows("SELECT order_id, amount FROM refunds"), json!([["A-1001", 50]]));
    shop.cli(&["verify"]).exits(0);

    assert!(peak_kib() < MAX_RESIDENT_KIB, "{} KiB", peak_kib());
    println!(
        "peak resident memory: {} MiB, and {} MiB of files",
        peak_kib().div_ceil(1024),
        kib("RssFile") / 1024
    );
}

async fn open(shop: &Project, guest: &Guest) -> Host {
    let manifest = shop.read("proviso.toml");
    shop.write("hostile.toml", format!("{manifest}\n[limits]\nconcurrency = 1\n{}", guest.limits));
    shop.write("hostile.wasm", &guest.wasm);
    let builder = Host::builder(shop.path("hostile.toml")).agent(shop.path("hostile.wasm"));
    builder.open().await.unwrap()
}

fn request(input: &str) -> Request {
    Request::new(input).caller("customer_id", "C-1")
}

/// Without the code of this program, which has every test in it.
fn peak_kib() -> u64 {
    kib("VmHWM") - kib("RssFile")
}
