//! Whole runs on SQLite: sandbox, read, gate, effect, ledger and fsync.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use proviso::Host;
use rigs::measure::{percentile, side_by_side};
use rusqlite::{Connection, TransactionBehavior};
use tokio::runtime::Runtime;

use crate::shop::{self, Shop, take};
use crate::{Figures, Inputs};

const AT_ONCE: usize = 64;
const ROUNDS: usize = 9;
const COUNT: usize = 3_000;

/// What an application does that trusts its agent. All of `orders` share one commit.
fn unguarded(db: &mut Connection, orders: &[usize]) -> Result<()> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for order in orders {
        let id = format!("A-{order}");
        let total: f64 = transaction
            .prepare_cached("SELECT total FROM orders WHERE id = ?")?
            .query_row([&id], |row| row.get(0))?;
        transaction
            .prepare_cached("UPDATE orders SET refunded = true WHERE id = ?")?
            .execute([&id])?;
        transaction
            .prepare_cached("INSERT INTO refunds (order_id, amount) VALUES (?, ?)")?
            .execute((&id, total))?;
    }
    Ok(transaction.commit()?)
}

/// One side of the comparison, which pays the next `count` orders.
fn unguarded_side(db: &mut Connection, per_commit: usize) -> impl FnMut(usize) -> Result<()> {
    let mut next = 0;
    move |count| {
        let orders: Vec<_> = take(&mut next, count).collect();
        orders.chunks(per_commit).try_for_each(|orders| unguarded(db, orders))
    }
}

fn unguarded_database(path: &Path, orders: usize) -> Result<Connection> {
    let db = Connection::open(path)?;
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
         PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 4000",
    )?;
    db.execute_batch(&shop::schema(orders, "INTEGER"))?;
    Ok(db)
}

fn paid(db: &Connection) -> Result<String> {
    let all = "SELECT group_concat(order_id || ' ' || amount || refunded ORDER BY order_id) FROM refunds JOIN orders ON orders.id = order_id";
    Ok(db.query_row(all, [], |row| row.get(0))?)
}

pub fn against_unguarded(inputs: &Inputs, runtime: &Runtime, figures: &mut Figures) -> Result<()> {
    let (orders, singly) = ((ROUNDS + 1) * COUNT, 2_000);
    let shop = Shop::new(inputs, orders + singly, |manifest| manifest)?;
    let host = runtime.block_on(Host::open(shop.path("")))?;
    let mut plain_db = unguarded_database(&shop.path("unguarded.db"), orders + singly)?;
    let mut batched_db = unguarded_database(&shop.path("batched.db"), orders + singly)?;

    let mut ours_next = 0;
    let [ours, plain, batched] = side_by_side(
        ROUNDS,
        COUNT,
        [
            &mut |count| {
                runtime.block_on(shop::refunds(&host, AT_ONCE, take(&mut ours_next, count)))
            },
            &mut unguarded_side(&mut plain_db, 1),
            &mut unguarded_side(&mut batched_db, AT_ONCE),
        ],
    )?;
    let guarded = Connection::open(shop.path("shop.db"))?;
    for theirs in [&plain_db, &batched_db] {
        ensure!(paid(&guarded)? == paid(theirs)?, "the sides paid differently");
    }
    figures.add("durable_vs_unguarded", plain / ours);
    figures.add("durable_vs_batched", batched / ours);
    figures.add("durable_runs_per_s", 1.0 / ours);
    figures.add("unguarded_refunds_per_s", 1.0 / plain);
    figures.add("batched_refunds_per_s", 1.0 / batched);

    let ledger_bytes = shop::size(&guarded)? - shop::size(&plain_db)?;
    figures.add("ledger_bytes_per_run", ledger_bytes / orders as f64);

    let mut times = Vec::new();
    for order in take(&mut ours_next, singly) {
        let started = Instant::now();
        runtime.block_on(shop::refund(&host, order))?;
        times.push(started.elapsed().as_secs_f64() * 1e3);
    }
    figures.add("durable_run_p50_ms", percentile(&mut times, 50));
    figures.add("durable_run_p99_ms", percentile(&mut times, 99));
    Ok(())
}
