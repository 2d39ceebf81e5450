//! A run that the store has removed.

use std::sync::Arc;

use proviso_policy::Manifest;
use proviso_store::ledger::{self, Entry, Event, Migrated};
use proviso_store::{Database, Location, Reader, SystemClock, Writer};
use serde_json::json;

use super::with_history;
use crate::support::Project;

async fn open(shop: &Project) -> (Reader, Writer) {
    let url = shop.postgres.as_ref().map_or("sqlite:shop.db", |database| &database.url);
    let database = Database::shared(Location::parse(url, &shop.path("")).unwrap());
    let text = shop.read("proviso.toml");
    let opening = tokio::task::spawn_blocking(move || {
        let manifest = Manifest::parse("proviso.toml", text, &|_| Err(String::new()));
        let settings = manifest.ok().unwrap().settings;
        let writer = Writer::open(&database, &settings, None, Arc::new(SystemClock), drop);
        (Reader::open(&database, &settings).unwrap(), writer.unwrap())
    });
    opening.await.unwrap()
}

async fn remove(writer: &Writer, run: &str) -> bool {
    let run = run.to_owned();
    writer.write(move |tx| ledger::remove_run(tx, &run, "auditor")).await.unwrap()
}

#[tokio::test]
async fn it_leaves_its_head_so_that_an_earlier_anchor_holds() {
    let (shop, run) = with_history();
    let anchor = shop.cli(&["verify", "--json"]).json()["anchor"].as_str().unwrap().to_owned();
    let (reader, writer) = open(&shop).await;
    let of_the_caller =
        || reader.read(|db| ledger::runs_for(db, "customer_id", &json!("C-1"), None, 10));
    assert!(of_the_caller().await.unwrap().contains(&run));

    assert!(remove(&writer, &run).await);
    assert!(!remove(&writer, &run).await, "it has gone already");
    let left = of_the_caller().await.unwrap();
    assert!(left.len() == 2 && !left.contains(&run), "{left:?}");
    let kinds = shop.ledger(&format!("SELECT kind FROM entries WHERE run = '{run}'"));
    assert_eq!(kinds, json!([["removed"]]));
    let verified = shop.cli(&["verify", "--anchor", &anchor, "--json"]).exits(0).json();
    assert_eq!(verified["removed"], 1);
}

#[tokio::test]
async fn no_entry_can_be_passed_off_as_one_of_its_own() {
    let (shop, run) = with_history();
    let (_, writer) = open(&shop).await;
    assert!(remove(&writer, &run).await);
    let forged = move |tx: &mut proviso_store::Transaction<'_>| {
        ledger::append(tx, &run, &[Entry::new(Event::Migrated(Migrated { from: 1 }))])
    };
    writer.write(forged).await.unwrap();
    shop.cli(&["verify"]).exits(1).says("entry 6: it was added to a removed run");
}
