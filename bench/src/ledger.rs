//! A ledger of a million runs, against one of ten thousand.

use std::time::Instant;

use anyhow::{Result, ensure};
use proviso::Host;
use rigs::measure::side_by_side;
use tokio::runtime::Runtime;

use crate::service::Node;
use crate::shop::{self, Shop};
use crate::{Figures, Inputs, process};

const ORDERS: usize = 1_000;
const AT_ONCE: usize = 64;
const ROUNDS: usize = 9;
const MIB: f64 = (1 << 20) as f64;

/// Filters, and how many runs the first page of each has in both ledgers.
const LISTS: [(&str, usize); 5] = [
    ("", 50),
    ("caller=customer_id=C-1&action=refund&since=1d", 50),
    ("arg=order_id=A-7&outcome=applied&limit=10", 10),
    ("caller=customer_id=C-2", 0),
    ("action=refund&outcome=rejected", 0),
];

/// Every run in either ledger was a real one, and has a share in the one budget's window.
pub fn growth(inputs: &Inputs, runtime: &Runtime, figures: &mut Figures) -> Result<()> {
    let refunds = |host: &Host, count| {
        let work = |host: Host, number| async move {
            shop::refund(&host, number % ORDERS).await.map(|()| host)
        };
        runtime.block_on(shop::share(vec![host.clone(); AT_ONCE], 0..count, work)).map(drop)
    };
    let filled = |runs| -> Result<_> {
        let shop = Shop::new(inputs, ORDERS, |manifest| {
            manifest.replace("!order.refunded", "order.total > 0") + shop::BUDGET
        })?;
        let (host, started) = (runtime.block_on(Host::open(shop.path("")))?, Instant::now());
        refunds(&host, runs).map(|()| (shop, host, started.elapsed().as_secs_f64()))
    };
    let ((small, small_host, _), (large, large_host, filling)) =
        (filled(10_000)?, filled(1_000_000)?);
    figures.add("list_growth", lists(inputs, runtime, [&small, &large])?);

    for (size, shop) in [("10k", &small), ("1m", &large)] {
        for command in [&["verify"][..], &["log", "-n", "2000000"]] {
            figures.add(
                &format!("{}_{size}_peak_mib", command[0]),
                process::proviso(inputs, shop, command)?.1 / MIB,
            );
        }
        // A lower cap changes a tenth of the decisions.
        let manifest = std::fs::read_to_string(shop.path("proviso.toml"))?;
        ensure!(manifest.contains("cap = 100.00"), "the example's cap has changed");
        std::fs::write(
            shop.path("stricter.toml"),
            manifest.replace("cap = 100.00", "cap = 89.00"),
        )?;
        let (seconds, bytes) =
            process::proviso(inputs, shop, &["backtest", "--json", "-m", "stricter.toml"])?;
        figures.add(&format!("backtest_{size}_peak_mib"), bytes / MIB);
        if size == "1m" {
            figures.add("backtest_vs_running", filling / seconds);
            figures.add("backtest_1m_s", seconds);
        }
    }

    let [small_time, large_time] = side_by_side(
        ROUNDS,
        1_000,
        [&mut |count| refunds(&small_host, count), &mut |count| refunds(&large_host, count)],
    )?;
    figures.add("ledger_growth", large_time / small_time);
    Ok(())
}

/// The worst ratio of the large ledger's time to the small one's.
fn lists(inputs: &Inputs, runtime: &Runtime, [small, large]: [&Shop; 2]) -> Result<f64> {
    let (small, large, mut worst) = (Node::start(inputs, small)?, Node::start(inputs, large)?, 0.0);
    for (query, runs) in LISTS {
        let list = |node: &Node, count| {
            (0..count).try_for_each(|_| {
                ensure!(
                    runtime.block_on(node.client.list(query))? == runs,
                    "the page of `{query}` is not whole"
                );
                Ok(())
            })
        };
        let [small, large] = side_by_side(
            ROUNDS,
            20,
            [&mut |count| list(&small, count), &mut |count| list(&large, count)],
        )?;
        worst = f64::max(worst, large / small);
    }
    Ok(worst)
}
