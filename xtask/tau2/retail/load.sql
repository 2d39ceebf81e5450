-- db.json is parsed once for each collection, and the rest reads these.
CREATE TEMP TABLE source_products AS SELECT key AS id, value AS record FROM source, json_each(source.json, '$.products');
CREATE TEMP TABLE source_users AS SELECT key AS id, value AS record FROM source, json_each(source.json, '$.users');
CREATE TEMP TABLE source_orders AS SELECT key AS id, value AS record FROM source, json_each(source.json, '$.orders');

INSERT INTO products SELECT id, record ->> 'name' FROM source_products;

INSERT INTO variants
SELECT v.key, p.id, v.value ->> 'price', v.value ->> 'available'
FROM source_products p, json_each(p.record, '$.variants') v;

INSERT INTO variant_options
SELECT v.key, o.key, o.value
FROM source_products p, json_each(p.record, '$.variants') v, json_each(v.value, '$.options') o;

INSERT INTO users
SELECT id, record ->> '$.name.first_name', record ->> '$.name.last_name', record ->> 'email',
       record ->> '$.address.address1', record ->> '$.address.address2', record ->> '$.address.city',
       record ->> '$.address.state', record ->> '$.address.country', record ->> '$.address.zip'
FROM source_users;

INSERT INTO payment_methods
SELECT m.key, u.id, m.value ->> 'source', m.value ->> 'brand', m.value ->> 'last_four', m.value ->> 'balance'
FROM source_users u, json_each(u.record, '$.payment_methods') m;

-- No order in db.json has changed its payment method. A user's list of orders is in this order.
INSERT INTO orders
SELECT id, record ->> 'user_id', record ->> 'status', record ->> '$.payment_history[0].payment_method_id',
       record ->> '$.address.address1', record ->> '$.address.address2', record ->> '$.address.city',
       record ->> '$.address.state', record ->> '$.address.country', record ->> '$.address.zip',
       record ->> 'cancel_reason'
FROM source_orders ORDER BY rowid;

INSERT INTO order_items
SELECT o.id, i.key + 1, i.value ->> 'item_id', i.value ->> 'price'
FROM source_orders o, json_each(o.record, '$.items') i;

INSERT INTO payments (order_id, kind, amount, payment_method_id)
SELECT o.id, p.value ->> 'transaction_type', p.value ->> 'amount', p.value ->> 'payment_method_id'
FROM source_orders o, json_each(o.record, '$.payment_history') p ORDER BY o.rowid, p.key;

-- Every order that was sent went whole, in one parcel. The runner's round trip fails if one did not.
INSERT INTO fulfillments
SELECT o.id, i.key + 1, o.record ->> '$.fulfillments[0].tracking_id[0]'
FROM source_orders o, json_each(o.record, '$.fulfillments[0].item_ids') i
