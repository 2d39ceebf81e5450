CREATE TABLE products (
    sku           TEXT PRIMARY KEY,
    name          TEXT NOT NULL,
    specification TEXT NOT NULL,
    description   TEXT,
    published_at  TIMESTAMP
);

CREATE TABLE drafts (sku TEXT PRIMARY KEY REFERENCES products, text TEXT NOT NULL);

CREATE TABLE forbidden_claims (phrase TEXT PRIMARY KEY);

INSERT INTO products VALUES
    ('TEA-1', 'Camomile tea', '20 bags, whole flowers, no caffeine', NULL, NULL),
    ('MUG-1', 'Stoneware mug', '350 ml, dishwasher safe',
     'A 350 ml stoneware mug that can go in the dishwasher.', datetime('now', '-20 days'));

INSERT INTO forbidden_claims VALUES ('cures'), ('clinically proven'), ('guaranteed'), ('risk-free');
