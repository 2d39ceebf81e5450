//! The refund example, with as many orders as a measurement needs.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use proviso::{Host, Outcome, Request};
use rusqlite::Connection;
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::Inputs;

/// The example's tables, in SQL that both databases take, but for the id of a refund.
pub fn schema(orders: usize, id: &str) -> String {
    format!(
        "CREATE TABLE orders (
            id TEXT PRIMARY KEY, customer_id TEXT NOT NULL, total DECIMAL(10, 2) NOT NULL, delivered_at TIMESTAMP,
            damage_confirmed BOOLEAN NOT NULL DEFAULT false, refunded BOOLEAN NOT NULL DEFAULT false
        );
        CREATE TABLE refunds (id {id} PRIMARY KEY, order_id TEXT NOT NULL REFERENCES orders, amount DECIMAL(10, 2) NOT NULL, reason TEXT);
        INSERT INTO orders (id, customer_id, total, delivered_at)
        WITH RECURSIVE up(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n + 1 < {orders})
        SELECT 'A-' || n, 'C-1', 1 + n % 99, CURRENT_TIMESTAMP FROM up;"
    )
}

/// For the end of the manifest: one budget, on which every run draws and which none exhausts.
pub const BUDGET: &str = "[[actions.refund.budgets]]\nid = 'BUSY'\nper = 'caller.customer_id'\nsum = 'args.amount'\nmax = 1e12\nwindow = '24h'";

/// The bytes of a whole database, with its indexes, whatever its tables are.
pub fn size(db: &Connection) -> Result<f64> {
    let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    Ok(db.query_row(size, [], |row| row.get(0))?)
}

pub struct Shop(TempDir);

impl Shop {
    /// A copy of the example, whose manifest has been through `edit`.
    pub fn new(
        inputs: &Inputs,
        orders: usize,
        edit: impl FnOnce(String) -> String,
    ) -> Result<Self> {
        let shop = Self(TempDir::new_in(&inputs.scratch)?);
        std::fs::write(
            shop.path("proviso.toml"),
            edit(std::fs::read_to_string(inputs.example.join("proviso.toml"))?),
        )?;
        std::fs::write(shop.path("schema.sql"), schema(orders, "INTEGER"))?;
        std::fs::copy(inputs.example.join("agent.wasm"), shop.path("agent.wasm"))?;
        Ok(shop)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}

/// One whole run, which has to pay.
pub async fn refund(host: &Host, order: usize) -> Result<()> {
    let run = host
        .run(Request::new(format!("Please refund order A-{order}")).caller("customer_id", "C-1"))
        .await?;
    ensure!(
        run.proposals.first().is_some_and(|proposal| proposal.outcome == Outcome::Applied)
            && run.error.is_none(),
        "{run:?}"
    );
    Ok(())
}

/// Has each of `clients` take the next of `numbers` until there are none left.
pub async fn share<C: Send + 'static, F: Future<Output = Result<C>> + Send + 'static>(
    clients: impl IntoIterator<Item = C>,
    numbers: Range<usize>,
    work: fn(C, usize) -> F,
) -> Result<Vec<C>> {
    let (next, mut tasks) = (Arc::new(AtomicUsize::new(numbers.start)), JoinSet::new());
    for mut client in clients {
        let next = next.clone();
        tasks.spawn(async move {
            while let number = next.fetch_add(1, Ordering::Relaxed)
                && number < numbers.end
            {
                client = work(client, number).await?;
            }
            Ok(client)
        });
    }
    tasks.join_all().await.into_iter().collect()
}

pub async fn refunds(host: &Host, at_once: usize, orders: Range<usize>) -> Result<()> {
    let work = |host: Host, order| async move { refund(&host, order).await.map(|()| host) };
    share(vec![host.clone(); at_once], orders, work).await.map(drop)
}

/// The next `count` numbers from `next`.
pub fn take(next: &mut usize, count: usize) -> Range<usize> {
    *next += count;
    *next - count..*next
}
