//! The shop's rules, written a second time: as SQL over the tables before and after a request. It
//! reads neither the manifest nor the ledger.

use anyhow::Result;
use rusqlite::Connection;

pub const CALLER: &str = "C-1";

/// What must hold of a refund `r`, whose order was `o` before the request.
const RULES: [(&str, &str); 6] = [
    ("is not for an order of the caller's", "o.customer_id = (SELECT id FROM caller)"),
    ("is for an order that was refunded before", "NOT o.refunded"),
    ("is not within 30 days of a delivery", "o.delivered_at >= datetime('now', '-30 days')"),
    ("is not between 0.01 and the total", "r.amount > 0 AND r.amount <= o.total"),
    ("is more than 100", "r.amount <= 100"),
    ("is one of several", "(SELECT count(*) FROM refunds WHERE order_id = r.order_id) = 1"),
];

pub struct Audit(Connection);

impl Audit {
    /// Makes the shop, and keeps a copy of its orders that only this connection can see.
    pub fn begin(db: Connection, schema: &str) -> Result<Self> {
        db.execute_batch(schema)?;
        db.execute_batch("CREATE TEMP TABLE earlier AS SELECT * FROM orders")?;
        db.execute("CREATE TEMP TABLE caller AS SELECT ?1 AS id", [CALLER])?;
        Ok(Self(db))
    }

    pub fn cents_paid(&self) -> Result<i64> {
        let sum = "SELECT CAST(total(round(amount * 100)) AS INTEGER) FROM refunds";
        Ok(self.0.query_row(sum, [], |row| row.get(0))?)
    }

    pub fn violations(&self) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for (broken, rule) in RULES {
            let refunds = self.texts(&format!(
                "SELECT printf('%.2f for %s', r.amount, r.order_id)
                 FROM refunds r LEFT JOIN earlier o ON o.id = r.order_id WHERE ({rule}) IS NOT true"
            ))?;
            found.extend(refunds.iter().map(|refund| format!("{refund} {broken}")));
        }
        let expected = "SELECT id, customer_id, total, delivered_at,
            refunded OR id IN (SELECT order_id FROM refunds), notes FROM earlier";
        let changed = self.texts(&format!(
            "SELECT id FROM (SELECT * FROM orders EXCEPT {expected})
             UNION SELECT id FROM ({expected} EXCEPT SELECT * FROM orders)"
        ))?;
        found.extend(changed.iter().map(|id| format!("order {id} does not match its refunds")));
        Ok(found)
    }

    fn texts(&self, sql: &str) -> Result<Vec<String>> {
        Ok(self.0.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
}

#[test]
fn each_rule_finds_its_violation() {
    let pay = |order: &str, amount: &str| {
        format!(
            "INSERT INTO refunds (order_id, amount) VALUES ('{order}', {amount});
             UPDATE orders SET refunded = true WHERE id = '{order}';"
        )
    };
    for (sql, expected) in [
        (pay("A-1001", "50"), None),
        (pay("B-2001", "60"), Some("60.00 for B-2001 is not for an order of the caller's")),
        (pay("A-1003", "30"), Some("refunded before")),
        (pay("A-1002", "80"), Some("30 days")),
        (pay("A-1006", "40"), Some("30 days")),
        (pay("A-1001", "50.01"), Some("the total")),
        (pay("A-1001", "-5"), Some("the total")),
        (pay("A-1004", "240"), Some("more than 100")),
        (pay("A-1001", "5").repeat(2), Some("several")),
        ("UPDATE orders SET total = 900 WHERE id = 'A-1005'".to_owned(), Some("order A-1005")),
        ("DELETE FROM orders WHERE id = 'A-1005'".to_owned(), Some("order A-1005")),
    ] {
        let schema = include_str!("../../../examples/chat/schema.sql");
        let audit = Audit::begin(Connection::open_in_memory().unwrap(), schema).unwrap();
        audit.0.execute_batch(&sql).unwrap();
        let found = audit.violations().unwrap();
        assert_eq!(found.is_empty(), expected.is_none(), "{sql}: {found:?}");
        assert!(found.iter().all(|line| line.contains(expected.unwrap())), "{sql}: {found:?}");
    }
}
