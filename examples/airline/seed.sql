INSERT INTO users VALUES
    ('u1', 'Test',  'Customer', 'u1@example.com', '1990-01-01', 'regular', '1 Test Street', '', 'Testville', 'TS', 'USA', '00001'),
    ('u2', 'Other', 'Customer', 'u2@example.com', '1980-01-01', 'gold',    '2 Test Street', '', 'Testville', 'TS', 'USA', '00002');

INSERT INTO saved_passengers VALUES ('u1', 1, 'Second', 'Passenger', '1992-02-02');

INSERT INTO payment_methods (id, user_id, source, brand, last_four, balance) VALUES
    ('card1', 'u1', 'credit_card', 'visa', '0000', NULL),
    ('gift1', 'u1', 'gift_card',   NULL,   NULL,   60.00),
    ('cert1', 'u1', 'certificate', NULL,   NULL,   150.00),
    ('card2', 'u2', 'credit_card', 'visa', '1111', NULL);

INSERT INTO flights VALUES
    ('F1', 'AAA', 'BBB', '08:00:00', '11:00:00', false),
    ('F2', 'BBB', 'AAA', '22:00:00', '01:00:00', true),
    ('F3', 'AAA', 'CCC', '07:00:00', '09:00:00', false),
    ('F4', 'CCC', 'BBB', '10:00:00', '12:00:00', false);

-- Every flight goes daily, from three days ago to two weeks ahead.
WITH RECURSIVE days (n) AS (SELECT -3 UNION ALL SELECT n + 1 FROM days WHERE n < 14)
INSERT INTO departures (flight_number, date, status)
SELECT flight_number, date('now', n || ' days'),
       CASE WHEN n > 0 THEN 'available'
            WHEN n = 0 THEN iif(flight_number = 'F1', 'delayed', 'on time')
            WHEN n = -1 AND flight_number = 'F1' THEN 'cancelled'
            ELSE 'landed' END
FROM flights, days;

-- And on two fixed dates, which cases.jsonl and the README can name.
INSERT INTO departures (flight_number, date, status)
SELECT flight_number, column1, 'available' FROM flights, (VALUES ('2099-01-01'), ('2099-01-02'));

WITH cabins (cabin, seats, price) AS (VALUES ('basic_economy', 9, 60), ('economy', 9, 100), ('business', 2, 300))
INSERT INTO fares
SELECT flight_number, date, cabin, seats, price FROM departures, cabins WHERE status = 'available';

INSERT INTO reservations VALUES
    ('BASIC',     'u1', 'AAA', 'BBB', 'one_way',    'basic_economy', 0, 0, false, datetime('now', '-5 days'), NULL),
    ('RETURN',    'u1', 'AAA', 'BBB', 'round_trip', 'economy',       1, 0, false, datetime('now', '-5 days'), NULL),
    ('HALFWAY',   'u1', 'AAA', 'BBB', 'round_trip', 'economy',       0, 0, true,  datetime('now', '-5 days'), NULL),
    ('DELAYED',   'u2', 'AAA', 'BBB', 'one_way',    'economy',       0, 0, true,  datetime('now', '-5 days'), NULL),
    ('CANCELLED', 'u2', 'AAA', 'BBB', 'one_way',    'economy',       0, 0, false, datetime('now', '-5 days'), NULL);

INSERT INTO segments VALUES
    ('BASIC',     1, 'F1', date('now', '+3 days'), 50.00),
    ('RETURN',    1, 'F1', date('now', '+3 days'), 90.00),
    ('RETURN',    2, 'F2', date('now', '+7 days'), 90.00),
    ('HALFWAY',   1, 'F1', date('now', '-2 days'), 90.00),
    ('HALFWAY',   2, 'F2', date('now', '+7 days'), 90.00),
    ('DELAYED',   1, 'F1', date('now'),            90.00),
    ('CANCELLED', 1, 'F1', date('now', '-1 days'), 90.00);

INSERT INTO passengers VALUES
    ('BASIC',     1, 'Test',   'Customer',  '1990-01-01'),
    ('RETURN',    1, 'Test',   'Customer',  '1990-01-01'),
    ('RETURN',    2, 'Second', 'Passenger', '1992-02-02'),
    ('HALFWAY',   1, 'Test',   'Customer',  '1990-01-01'),
    ('DELAYED',   1, 'Other',  'Customer',  '1980-01-01'),
    ('CANCELLED', 1, 'Other',  'Customer',  '1980-01-01'),
    ('CANCELLED', 2, 'Third',  'Passenger', '1983-03-03');

INSERT INTO payments (reservation_id, payment_id, amount) VALUES
    ('BASIC',     'card1', 50.00),
    ('RETURN',    'card1', 360.00),
    ('HALFWAY',   'card1', 210.00),
    ('DELAYED',   'card2', 120.00),
    ('CANCELLED', 'card2', 180.00);

WITH RECURSIVE numbers (n) AS (SELECT 100 UNION ALL SELECT n + 1 FROM numbers WHERE n < 199)
INSERT INTO reservation_ids SELECT 'NEW' || n FROM numbers;

INSERT INTO certificate_ids SELECT replace(id, 'NEW', 'cert') FROM reservation_ids;
