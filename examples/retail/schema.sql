CREATE TABLE users (
    id         TEXT PRIMARY KEY,
    first_name TEXT NOT NULL,
    last_name  TEXT NOT NULL,
    email      TEXT NOT NULL UNIQUE,
    address1   TEXT NOT NULL,
    address2   TEXT NOT NULL,
    city       TEXT NOT NULL,
    state      TEXT NOT NULL,
    country    TEXT NOT NULL,
    zip        TEXT NOT NULL
);

CREATE TABLE payment_methods (
    id        TEXT PRIMARY KEY,
    user_id   TEXT NOT NULL REFERENCES users,
    source    TEXT NOT NULL CHECK (source IN ('credit_card', 'gift_card', 'paypal')),
    brand     TEXT,
    last_four TEXT,
    balance   DECIMAL(10, 2) CHECK (balance >= 0),
    CHECK ((source = 'gift_card') = (balance IS NOT NULL))
);
CREATE INDEX payment_methods_by_user ON payment_methods (user_id);

CREATE TABLE products (
    id   TEXT PRIMARY KEY,
    name TEXT NOT NULL
);

-- An "item id" is the id of a variant.
CREATE TABLE variants (
    id         TEXT PRIMARY KEY,
    product_id TEXT NOT NULL REFERENCES products,
    price      DECIMAL(10, 2) NOT NULL,
    available  BOOLEAN NOT NULL
);
CREATE INDEX variants_by_product ON variants (product_id);

CREATE TABLE variant_options (
    item_id TEXT NOT NULL REFERENCES variants,
    name    TEXT NOT NULL,
    value   TEXT NOT NULL,
    PRIMARY KEY (item_id, name)
);

CREATE VIEW catalog AS
SELECT v.id AS item_id, v.product_id, p.name, v.price, v.available,
       (SELECT json_group_object(name, value) FROM variant_options WHERE item_id = v.id) AS options
FROM variants v JOIN products p ON p.id = v.product_id;

CREATE TABLE orders (
    id                TEXT PRIMARY KEY,
    user_id           TEXT NOT NULL REFERENCES users,
    status            TEXT NOT NULL CHECK (status IN (
                          'pending', 'pending (item modified)', 'processed', 'delivered',
                          'cancelled', 'return requested', 'exchange requested')),
    -- The method that the order is charged to now.
    payment_method_id TEXT NOT NULL REFERENCES payment_methods,
    address1          TEXT NOT NULL,
    address2          TEXT NOT NULL,
    city              TEXT NOT NULL,
    state             TEXT NOT NULL,
    country           TEXT NOT NULL,
    zip               TEXT NOT NULL,
    cancel_reason     TEXT
);
CREATE INDEX orders_by_user ON orders (user_id);

-- One row for each unit, with the price that was paid for it.
CREATE TABLE order_items (
    order_id TEXT NOT NULL REFERENCES orders,
    line     INTEGER NOT NULL,
    item_id  TEXT NOT NULL REFERENCES variants,
    price    DECIMAL(10, 2) NOT NULL,
    PRIMARY KEY (order_id, line)
);

CREATE TABLE payments (
    id                INTEGER PRIMARY KEY,
    order_id          TEXT NOT NULL REFERENCES orders,
    kind              TEXT NOT NULL CHECK (kind IN ('payment', 'refund')),
    amount            DECIMAL(10, 2) NOT NULL CHECK (amount >= 0),
    payment_method_id TEXT NOT NULL REFERENCES payment_methods
);
CREATE INDEX payments_by_order ON payments (order_id);

-- The parcel that a unit was sent in.
CREATE TABLE fulfillments (
    order_id    TEXT NOT NULL,
    line        INTEGER NOT NULL,
    tracking_id TEXT NOT NULL,
    PRIMARY KEY (order_id, line),
    FOREIGN KEY (order_id, line) REFERENCES order_items
);

CREATE TABLE returns (
    order_id          TEXT PRIMARY KEY REFERENCES orders,
    payment_method_id TEXT NOT NULL REFERENCES payment_methods
);

CREATE TABLE return_items (
    order_id TEXT NOT NULL REFERENCES returns,
    line     INTEGER NOT NULL,
    PRIMARY KEY (order_id, line),
    FOREIGN KEY (order_id, line) REFERENCES order_items
);

CREATE TABLE exchanges (
    order_id          TEXT PRIMARY KEY REFERENCES orders,
    payment_method_id TEXT NOT NULL REFERENCES payment_methods,
    price_difference  DECIMAL(10, 2) NOT NULL
);

CREATE TABLE exchange_items (
    order_id    TEXT NOT NULL REFERENCES exchanges,
    line        INTEGER NOT NULL,
    new_item_id TEXT NOT NULL REFERENCES variants,
    PRIMARY KEY (order_id, line),
    FOREIGN KEY (order_id, line) REFERENCES order_items
);
