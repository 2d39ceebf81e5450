-- Money is whole cents, which SQLite adds exactly. A debit is positive and a credit is negative.

CREATE TABLE accounts (
    code TEXT PRIMARY KEY,
    kind TEXT NOT NULL CHECK (kind IN ('asset', 'liability', 'equity', 'income', 'expense'))
);

CREATE TABLE entries (
    id        INTEGER PRIMARY KEY,
    booked_on DATE NOT NULL,
    memo      TEXT NOT NULL
);

CREATE TABLE postings (
    id       INTEGER PRIMARY KEY,
    entry_id INTEGER NOT NULL REFERENCES entries,
    account  TEXT NOT NULL REFERENCES accounts,
    cents    INTEGER NOT NULL
);

CREATE INDEX postings_by_entry ON postings (entry_id, cents);
CREATE INDEX postings_by_account ON postings (account, entry_id, cents);

CREATE VIEW journal AS
SELECT entry_id, account, cents, CAST(substr(booked_on, 1, 4) AS INTEGER) AS year
FROM postings JOIN entries ON entries.id = entry_id;

-- What the bank says was in the account on 31 December.
CREATE TABLE bank_statements (
    year  INTEGER PRIMARY KEY,
    cents INTEGER NOT NULL
);

-- The totals that the bookkeeping program keeps for its dashboard. No verdict rests on them.
CREATE TABLE stored_totals (
    year    INTEGER NOT NULL,
    account TEXT NOT NULL REFERENCES accounts,
    cents   INTEGER NOT NULL,
    PRIMARY KEY (year, account)
);

CREATE TABLE filings (
    year     INTEGER PRIMARY KEY,
    revenue  DECIMAL(15, 2) NOT NULL,
    profit   DECIMAL(15, 2) NOT NULL,
    equity   DECIMAL(15, 2) NOT NULL,
    filed_at TIMESTAMP NOT NULL
);

INSERT INTO accounts VALUES
    ('bank', 'asset'), ('owner_loan', 'asset'), ('suspense', 'asset'),
    ('bank_loan', 'liability'), ('share_capital', 'equity'),
    ('sales', 'income'), ('materials', 'expense'), ('wages', 'expense'), ('rent', 'expense');

-- What happened, from which the books and the bank's statements are both made.
CREATE TEMP TABLE events (
    id INTEGER PRIMARY KEY, day TEXT, memo TEXT, debit TEXT, credit TEXT, cents INTEGER,
    reached_bank BOOLEAN DEFAULT true
);

INSERT INTO events (day, memo, debit, credit, cents, reached_bank) VALUES
    ('2024-01-01', 'Shares paid up',         'bank',       'share_capital', 2500000, true),
    ('2024-02-01', 'Loan from the bank',     'bank',       'bank_loan',     4000000, true),
    ('2024-06-03', 'Loan to the owner',      'owner_loan', 'bank',           600000, true),
    ('2024-11-29', 'The owner repays part',  'bank',       'owner_loan',     200000, true),
    -- The two faults of 2025: a loan past the limit, and a receipt that the bank never saw.
    ('2025-08-14', 'Loan to the owner',      'owner_loan', 'bank',          1450000, true),
    ('2025-10-07', 'Receipt, booked twice',  'bank',       'sales',          125010, false);

-- Two years of trade, the same every time. Each event is two postings.
WITH RECURSIVE
    size (postings) AS (VALUES (50000)),
    trade (n, last) AS (
        SELECT 1, postings / 2 - (SELECT count(*) FROM events) FROM size
        UNION ALL SELECT n + 1, last FROM trade WHERE n < last
    ),
    kinds (kind, memo, debit, credit, least, spread) AS (VALUES
        (0, 'Sale', 'bank', 'sales', 1500, 21001), (1, 'Sale', 'bank', 'sales', 900, 16001),
        (2, 'Sale', 'bank', 'sales', 400, 9001),   (3, 'Materials', 'materials', 'bank', 700, 15013),
        (4, 'Wages', 'wages', 'bank', 6000, 9007), (5, 'Rent', 'rent', 'bank', 1800, 1009)
    )
INSERT INTO events (day, memo, debit, credit, cents)
SELECT date('2024-01-01', ((n - 1) * 731 / last) || ' days'), memo, debit, credit,
       least + n * 7919 % spread
FROM trade CROSS JOIN kinds ON kind = n % 6;

INSERT INTO entries SELECT id, day, memo FROM events;

INSERT INTO postings (entry_id, account, cents)
SELECT id, debit, cents FROM events UNION ALL SELECT id, credit, -cents FROM events ORDER BY 1;

INSERT INTO bank_statements
SELECT column1, sum(iif(debit = 'bank', cents, -cents))
FROM (VALUES (2024), (2025)) JOIN events ON reached_bank AND day <= column1 || '-12-31'
GROUP BY column1;

-- The dashboard has missed both faults: by its totals, 2025 is in order.
INSERT INTO stored_totals
SELECT year, 'bank', cents FROM bank_statements
UNION ALL SELECT year, 'owner_loan', 400000 FROM bank_statements;

DROP TABLE events;
