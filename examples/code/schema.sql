CREATE TABLE orders (
    id TEXT PRIMARY KEY,
    batch TEXT NOT NULL,
    total DECIMAL(10, 2) NOT NULL,
    refunded BOOLEAN NOT NULL DEFAULT false
);

-- 250 orders of 20.00 from the batch that was recalled, and 50 from another.
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 300)
INSERT INTO orders (id, batch, total)
SELECT 'A-' || (1000 + n), CASE WHEN n <= 250 THEN 'B-7' ELSE 'B-8' END, 20 FROM numbers;
