//! A run that the store has removed.

use std::sync::Arc;

use proviso_policy::Manifest;
use proviso_store::ledger::{self, Entry, Event, Migrated};
use proviso_store::{Database, Location, SystemClock, Writer};
use serde_json::json;

use super::with_history;
use crate::support::Project;

async fn open(shop: &Project) -> Writer {
    let url = shop.postgres.as_ref().map_or("sqlite:shop.db", |database| &database.url);
    let database = Database::shared(Location::parse(url, &shop.path("")).unwrap());
    let text = shop.read("proviso.toml");
    let opening = tokio::task::spawn_blocking(move || {
        let manifest = Manifest::parse("proviso.toml", text, &|_| Err(String::new()));
        let settings = manifest.ok().unwrap().settings;
        Writer::open(&database, &settings, None, Arc::new(SystemClock), drop).unwrap()
    });
    opening.await.unwrap()
}

#[test]
fn it_leaves_its_head_so_that_an_earlier_anchor_holds() {
    let (shop, run) = with_history();
    let anchor = shop.cli(&["verify", "--json"]).json()["anchor"].as_str().unwrap().to_owned();
    for runs in [1, 0] {
        assert_eq!(shop.cli(&["erase", "--run", &run, "--json"]).exits(0).json()["runs"], runs);
    }
    let kinds = shop.ledger(&format!("SELECT kind FROM entries WHERE run = '{run}'"));
    assert_eq!(kinds, json!([["removed"]]));
    let verified = shop.cli(&["verify", "--anchor", &anchor, "--json"]).exits(0).json();
    // Two others, and the record of the erasure.
    assert_eq!((&verified["runs"], &verified["removed"]), (&json!(3), &json!(1)));
}

#[tokio::test]
async fn no_entry_can_be_passed_off_as_one_of_its_own() {
    let (shop, run) = with_history();
    shop.cli(&["erase", "--run", &run]).exits(0);
    let writer = open(&shop).await;
    let forged = move |tx: &mut proviso_store::Transaction<'_>| {
        ledger::append(tx, &run, &[Entry::new(Event::Migrated(Migrated { from: 1 }))])
    };
    assert!(
        writer.write(forged.clone()).await.unwrap_err().to_string().contains("has been removed")
    );
    shop.execute("UPDATE proviso_runs SET agent = 'default'");
    writer.write(forged).await.unwrap();
    shop.cli(&["verify"]).exits(1).says("entry 6: it was added to a removed run");
}
