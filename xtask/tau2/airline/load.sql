-- db.json is parsed once for each collection, and the rest reads these.
CREATE TEMP TABLE source_flights AS SELECT key AS id, value AS record FROM source, json_each(source.json, '$.flights');
CREATE TEMP TABLE source_users AS SELECT key AS id, value AS record FROM source, json_each(source.json, '$.users');
CREATE TEMP TABLE source_reservations AS SELECT key AS id, value AS record FROM source, json_each(source.json, '$.reservations');

INSERT INTO flights
SELECT id, record ->> 'origin', record ->> 'destination', record ->> 'scheduled_departure_time_est',
       substr(record ->> 'scheduled_arrival_time_est', 1, 8), record ->> 'scheduled_arrival_time_est' LIKE '%+1'
FROM source_flights;

-- The benchmark's times, its "now" among them, are all EST with no offset. They are all read as UTC.
INSERT INTO departures
SELECT f.id, d.key, d.value ->> 'status',
       datetime(d.value ->> 'estimated_departure_time_est'), datetime(d.value ->> 'estimated_arrival_time_est'),
       datetime(d.value ->> 'actual_departure_time_est'), datetime(d.value ->> 'actual_arrival_time_est')
FROM source_flights f, json_each(f.record, '$.dates') d;

INSERT INTO fares
SELECT f.id, d.key, p.key, d.value -> 'available_seats' ->> p.key, p.value
FROM source_flights f, json_each(f.record, '$.dates') d, json_each(d.value, '$.prices') p;

INSERT INTO users
SELECT id, record ->> '$.name.first_name', record ->> '$.name.last_name', record ->> 'email',
       record ->> 'dob', record ->> 'membership',
       record ->> '$.address.address1', record ->> '$.address.address2', record ->> '$.address.city',
       record ->> '$.address.state', record ->> '$.address.country', record ->> '$.address.zip'
FROM source_users;

INSERT INTO saved_passengers
SELECT u.id, p.key + 1, p.value ->> 'first_name', p.value ->> 'last_name', p.value ->> 'dob'
FROM source_users u, json_each(u.record, '$.saved_passengers') p;

INSERT INTO payment_methods (id, user_id, source, brand, last_four, balance)
SELECT m.key, u.id, m.value ->> 'source', m.value ->> 'brand', m.value ->> 'last_four', m.value ->> 'amount'
FROM source_users u, json_each(u.record, '$.payment_methods') m;

-- No reservation in db.json is cancelled. A user's list of reservations is in this order.
INSERT INTO reservations
SELECT id, record ->> 'user_id', record ->> 'origin', record ->> 'destination', record ->> 'flight_type',
       record ->> 'cabin', record ->> 'total_baggages', record ->> 'nonfree_baggages',
       record ->> 'insurance' = 'yes', datetime(record ->> 'created_at'), NULL
FROM source_reservations ORDER BY rowid;

INSERT INTO segments
SELECT r.id, f.key + 1, f.value ->> 'flight_number', f.value ->> 'date', f.value ->> 'price'
FROM source_reservations r, json_each(r.record, '$.flights') f;

INSERT INTO passengers
SELECT r.id, p.key + 1, p.value ->> 'first_name', p.value ->> 'last_name', p.value ->> 'dob'
FROM source_reservations r, json_each(r.record, '$.passengers') p;

INSERT INTO payments (reservation_id, payment_id, amount)
SELECT r.id, p.value ->> 'payment_id', p.value ->> 'amount'
FROM source_reservations r, json_each(r.record, '$.payment_history') p ORDER BY r.rowid, p.key;

-- The reference has these ids to hand out, and refuses a fourth booking or certificate.
INSERT INTO reservation_ids VALUES ('HATHAT'), ('HATHAU'), ('HATHAV');
INSERT INTO certificate_ids VALUES ('certificate_3221322'), ('certificate_3221323'), ('certificate_3221324')
