CREATE TEMP VIEW flights_json (id, record) AS
SELECT f.flight_number, json_object(
    'flight_number', f.flight_number,
    'origin', origin,
    'destination', destination,
    'scheduled_departure_time_est', departs,
    'scheduled_arrival_time_est', arrives || iif(arrives_next_day, '+1', ''),
    'dates', json((
        SELECT json_group_object(d.date, json_object(
            'status', status,
            'estimated_departure_time_est', replace(estimated_departure, ' ', 'T'),
            'estimated_arrival_time_est', replace(estimated_arrival, ' ', 'T'),
            'actual_departure_time_est', replace(actual_departure, ' ', 'T'),
            'actual_arrival_time_est', replace(actual_arrival, ' ', 'T'),
            'available_seats', json(nullif((
                SELECT json_group_object(cabin, seats) FROM fares
                WHERE flight_number = d.flight_number AND date = d.date), '{}')),
            'prices', json(nullif((
                SELECT json_group_object(cabin, price) FROM fares
                WHERE flight_number = d.flight_number AND date = d.date), '{}'))))
        FROM departures d WHERE d.flight_number = f.flight_number)))
FROM flights f;

CREATE TEMP VIEW users_json (id, record) AS
SELECT u.id, json_object(
    'user_id', u.id,
    'name', json_object('first_name', first_name, 'last_name', last_name),
    'email', email,
    'dob', dob,
    'membership', membership,
    'address', json_object(
        'address1', address1, 'address2', address2, 'city', city, 'state', state, 'country', country, 'zip', zip),
    'payment_methods', json((
        SELECT json_group_object(id, json_object(
            'id', id, 'source', source, 'brand', brand, 'last_four', last_four, 'amount', balance))
        FROM payment_methods WHERE user_id = u.id AND NOT spent)),
    'saved_passengers', json((
        SELECT json_group_array(json_object('first_name', first_name, 'last_name', last_name, 'dob', dob) ORDER BY position)
        FROM saved_passengers WHERE user_id = u.id)),
    'reservations', json((SELECT json_group_array(id ORDER BY rowid) FROM reservations WHERE user_id = u.id)))
FROM users u;

CREATE TEMP VIEW reservations_json (id, record) AS
SELECT r.id, json_object(
    'reservation_id', r.id,
    'user_id', user_id,
    'origin', origin,
    'destination', destination,
    'flight_type', flight_type,
    'cabin', cabin,
    'total_baggages', total_baggages,
    'nonfree_baggages', nonfree_baggages,
    'insurance', iif(insured, 'yes', 'no'),
    'created_at', replace(created_at, ' ', 'T'),
    'status', iif(cancelled_at IS NULL, NULL, 'cancelled'),
    'flights', json((
        SELECT json_group_array(json_object(
            'flight_number', flight_number, 'date', date, 'price', price,
            'origin', f.origin, 'destination', f.destination) ORDER BY position)
        FROM segments JOIN flights f USING (flight_number) WHERE reservation_id = r.id)),
    'passengers', json((
        SELECT json_group_array(json_object('first_name', first_name, 'last_name', last_name, 'dob', dob) ORDER BY position)
        FROM passengers WHERE reservation_id = r.id)),
    'payment_history', json((
        SELECT json_group_array(json_object('payment_id', payment_id, 'amount', amount) ORDER BY p.id)
        FROM payments p WHERE reservation_id = r.id)))
FROM reservations r;
