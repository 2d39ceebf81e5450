CREATE TEMP VIEW products_json (id, record) AS
SELECT p.id, json_object(
    'product_id', p.id,
    'name', p.name,
    'variants', json((
        SELECT json_group_object(item_id, json_object(
            'item_id', item_id, 'options', json(options), 'price', price,
            'available', json(iif(available, 'true', 'false'))))
        FROM catalog WHERE product_id = p.id)))
FROM products p;

CREATE TEMP VIEW users_json (id, record) AS
SELECT u.id, json_object(
    'user_id', u.id,
    'name', json_object('first_name', first_name, 'last_name', last_name),
    'email', email,
    'address', json_object(
        'address1', address1, 'address2', address2, 'city', city, 'state', state, 'country', country, 'zip', zip),
    'payment_methods', json((
        SELECT json_group_object(id, json_object(
            'id', id, 'source', source, 'brand', brand, 'last_four', last_four, 'balance', balance))
        FROM payment_methods WHERE user_id = u.id)),
    'orders', json((SELECT json_group_array(id ORDER BY rowid) FROM orders WHERE user_id = u.id)))
FROM users u;

-- The reference sorts the lists of a return or an exchange, each by itself.
CREATE TEMP VIEW orders_json (id, record) AS
SELECT o.id, json_object(
    'order_id', o.id,
    'user_id', user_id,
    'status', status,
    'cancel_reason', cancel_reason,
    'address', json_object(
        'address1', address1, 'address2', address2, 'city', city, 'state', state, 'country', country, 'zip', zip),
    'items', json((
        SELECT json_group_array(json_object(
            'item_id', item_id, 'product_id', product_id, 'name', name, 'price', i.price,
            'options', json(options)) ORDER BY line)
        FROM order_items i JOIN catalog USING (item_id) WHERE order_id = o.id)),
    'fulfillments', json((
        SELECT json_group_array(json_object('tracking_id', json_array(tracking_id), 'item_ids', json(item_ids)))
        FROM (SELECT tracking_id, json_group_array(item_id ORDER BY line) AS item_ids
              FROM fulfillments JOIN order_items USING (order_id, line)
              WHERE order_id = o.id GROUP BY tracking_id))),
    'payment_history', json((
        SELECT json_group_array(json_object(
            'transaction_type', kind, 'amount', amount, 'payment_method_id', p.payment_method_id) ORDER BY p.id)
        FROM payments p WHERE order_id = o.id)),
    'return_payment_method_id', r.payment_method_id,
    'return_items', json(nullif((
        SELECT json_group_array(item_id ORDER BY item_id)
        FROM return_items JOIN order_items USING (order_id, line) WHERE order_id = o.id), '[]')),
    'exchange_payment_method_id', e.payment_method_id,
    'exchange_price_difference', e.price_difference,
    'exchange_items', json(nullif((
        SELECT json_group_array(item_id ORDER BY item_id)
        FROM exchange_items JOIN order_items USING (order_id, line) WHERE order_id = o.id), '[]')),
    'exchange_new_items', json(nullif((
        SELECT json_group_array(new_item_id ORDER BY new_item_id)
        FROM exchange_items WHERE order_id = o.id), '[]')))
FROM orders o LEFT JOIN returns r ON r.order_id = o.id LEFT JOIN exchanges e ON e.order_id = o.id;
