INSERT INTO users VALUES
    ('u1', 'Test',  'Customer', 'u1@example.com', '1 Test Street', '', 'Testville', 'TS', 'USA', '00001'),
    ('u2', 'Other', 'Customer', 'u2@example.com', '2 Test Street', '', 'Testville', 'TS', 'USA', '00002');

INSERT INTO payment_methods VALUES
    ('card1',   'u1', 'credit_card', 'visa', '0000', NULL),
    ('gift1',   'u1', 'gift_card',   NULL,   NULL,   40.00),
    ('paypal1', 'u1', 'paypal',      NULL,   NULL,   NULL),
    ('gift2',   'u2', 'gift_card',   NULL,   NULL,   500.00);

INSERT INTO products VALUES ('mug', 'Mug'), ('stool', 'Stool');

INSERT INTO variants VALUES
    ('mug-white',  'mug',   10.10, true),
    ('mug-black',  'mug',   10.10, true),
    ('mug-blue',   'mug',   12.30, true),
    ('mug-green',  'mug',   11.00, false),
    ('stool-pine', 'stool', 30.00, true),
    ('stool-oak',  'stool', 70.00, true);

INSERT INTO variant_options VALUES
    ('mug-white',  'color', 'white'),
    ('mug-black',  'color', 'black'),
    ('mug-blue',   'color', 'blue'),
    ('mug-green',  'color', 'green'),
    ('stool-pine', 'wood',  'pine'),
    ('stool-oak',  'wood',  'oak');

INSERT INTO orders VALUES
    ('#1', 'u1', 'pending',   'card1', '1 Test Street', '', 'Testville', 'TS', 'USA', '00001', NULL),
    ('#2', 'u1', 'pending',   'gift1', '1 Test Street', '', 'Testville', 'TS', 'USA', '00001', NULL),
    ('#3', 'u1', 'delivered', 'card1', '1 Test Street', '', 'Testville', 'TS', 'USA', '00001', NULL),
    ('#4', 'u2', 'pending',   'gift2', '2 Test Street', '', 'Testville', 'TS', 'USA', '00002', NULL);

INSERT INTO order_items VALUES
    ('#1', 1, 'mug-white',  10.10),
    ('#1', 2, 'mug-white',  10.10),
    ('#1', 3, 'stool-pine', 30.00),
    ('#2', 1, 'mug-blue',   12.30),
    ('#3', 1, 'mug-white',  10.10),
    ('#3', 2, 'mug-white',  10.10),
    ('#3', 3, 'stool-pine', 30.00),
    ('#4', 1, 'mug-white',  10.10);

INSERT INTO payments (order_id, kind, amount, payment_method_id) VALUES
    ('#1', 'payment', 50.20, 'card1'),
    ('#2', 'payment', 12.30, 'gift1'),
    ('#3', 'payment', 50.20, 'card1'),
    ('#4', 'payment', 10.10, 'gift2');

INSERT INTO fulfillments VALUES ('#3', 1, 'parcel1'), ('#3', 2, 'parcel1'), ('#3', 3, 'parcel2');
