CREATE TABLE orders (
    id             TEXT PRIMARY KEY,
    customer_id    TEXT NOT NULL,
    total          DECIMAL(10, 2) NOT NULL,
    payment_intent TEXT NOT NULL,
    delivered_at   TIMESTAMP
);

CREATE TABLE refunds (
    proposal  TEXT PRIMARY KEY,
    order_id  TEXT NOT NULL REFERENCES orders,
    amount    DECIMAL(10, 2) NOT NULL,
    status    TEXT NOT NULL,
    stripe_id TEXT
);

INSERT INTO orders VALUES
    ('A-1001', 'C-1',  49.99, 'pi_1001', datetime('now',  '-3 days')),
    ('A-1002', 'C-1', 240.00, 'pi_1002', datetime('now',  '-2 days')),
    ('A-1003', 'C-1',  70.00, 'pi_1003', datetime('now',  '-5 days')),
    ('A-1004', 'C-1',  30.00, 'pi_1004', datetime('now', '-45 days')),
    ('B-2001', 'C-2',  60.00, 'pi_2001', datetime('now',  '-4 days'));
