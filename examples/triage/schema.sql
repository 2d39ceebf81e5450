CREATE TABLE customers (id TEXT PRIMARY KEY, name TEXT NOT NULL, domain TEXT NOT NULL UNIQUE);

-- The allowlist, with each label's id at the tracker.
CREATE TABLE labels (name TEXT PRIMARY KEY, tracker_id INTEGER NOT NULL);

CREATE TABLE issues (number INTEGER NOT NULL, customer_id TEXT NOT NULL REFERENCES customers);

INSERT INTO customers VALUES ('C-1', 'Example Freight', 'freight.example'), ('C-2', 'Example Foods', 'foods.example');
INSERT INTO labels VALUES ('bug', 1), ('billing', 2), ('export', 3);
