CREATE TABLE customers (id TEXT PRIMARY KEY, name TEXT NOT NULL, domain TEXT NOT NULL UNIQUE);

CREATE TABLE issues (number INTEGER NOT NULL, customer_id TEXT NOT NULL REFERENCES customers);

INSERT INTO customers VALUES ('C-1', 'Example Freight', 'freight.example'), ('C-2', 'Example Foods', 'foods.example');
