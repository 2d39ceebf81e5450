//! One process goes through every bomb by way of the library, and stays small and in service.

use std::process::Command;

use proviso::{ErrorKind, Host, Outcome, Request, Status};
use serde_json::json;

use super::bombs::{self, Bomb, Fate};
use super::guest::{Guest, REFUND};
use crate::support::{Project, Ran, target};

const MAX_RESIDENT_KIB: u64 = 256 << 10;

/// Set for the process that does the work. Other tests would count towards its memory.
const ALONE: &str = "PROVISO_TEST_ALONE";

#[test]
fn the_host_stays_under_256_mib_and_serves_the_next_run() {
    if std::env::var_os(ALONE).is_some() {
        return tokio::runtime::Runtime::new().unwrap().block_on(endure());
    }
    // An empty cache, so that the memory for compiling is counted.
    let cache = tempfile::tempdir_in(target()).unwrap();
    let name = "hostile::endurance::the_host_stays_under_256_mib_and_serves_the_next_run";
    let mut alone = Command::new(std::env::current_exe().unwrap());
    alone.args(["--exact", name, "--nocapture"]).env(ALONE, "1").env("PROVISO_CACHE", cache.path());
    // The allocator keeps freed memory for each thread, so the figure would vary with the machine.
    alone.envs([("RAYON_NUM_THREADS", "2"), ("TOKIO_WORKER_THREADS", "2")]);
    print!("{}", Ran::of(&mut alone).exits(0).says("peak resident memory").out);
}

async fn endure() {
    let shop = Project::shop();
    let before = shop.state();
    let honest = Host::open(shop.path("proviso.toml")).await.unwrap();
    for Bomb { name, guest, fate } in bombs::all() {
        let host = open(&shop, &guest).await;
        // The pool has one place, so the second run needs all that the first one had.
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
    println!("peak resident memory: {} MiB", peak_kib().div_ceil(1024));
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

fn peak_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}
