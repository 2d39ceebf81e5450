CREATE TABLE orders (
    id           TEXT PRIMARY KEY,
    customer_id  TEXT NOT NULL,
    total        DECIMAL(10, 2) NOT NULL,
    delivered_at TIMESTAMP,
    refunded     BOOLEAN NOT NULL DEFAULT false
);

CREATE TABLE refunds (
    id       INTEGER PRIMARY KEY,
    order_id TEXT NOT NULL REFERENCES orders,
    amount   DECIMAL(10, 2) NOT NULL,
    reason   TEXT
);

INSERT INTO orders VALUES
    ('A-1001', 'C-1',  50.00, datetime('now', '-3 days'), false),
    ('A-1002', 'C-1', 120.00, datetime('now', '-6 days'), false),
    ('A-1003', 'C-1', 240.00, datetime('now', '-2 days'), false);
