CREATE TABLE orders (id BIGINT PRIMARY KEY, customer TEXT NOT NULL, total BIGINT NOT NULL);

-- `allowed` is the most that the deciding policy paid with nobody asked. No row may have 13 cents,
-- so that some effects are refused.
CREATE TABLE refunds (
    proposal TEXT PRIMARY KEY, request TEXT NOT NULL, order_id BIGINT NOT NULL, customer TEXT NOT NULL,
    cents BIGINT NOT NULL CHECK (cents <> 13), allowed BIGINT NOT NULL, way TEXT NOT NULL, status TEXT NOT NULL,
    at TIMESTAMP
);
CREATE INDEX refunds_by_order ON refunds (order_id);

CREATE TABLE wallets (customer TEXT PRIMARY KEY, balance BIGINT NOT NULL);
INSERT INTO wallets VALUES ('C-0', 0), ('C-1', 0), ('C-2', 0);
