CREATE TABLE users (
    id         TEXT PRIMARY KEY,
    first_name TEXT NOT NULL,
    last_name  TEXT NOT NULL,
    email      TEXT NOT NULL UNIQUE,
    dob        DATE NOT NULL,
    membership TEXT NOT NULL CHECK (membership IN ('regular', 'silver', 'gold')),
    address1   TEXT NOT NULL,
    address2   TEXT NOT NULL,
    city       TEXT NOT NULL,
    state      TEXT NOT NULL,
    country    TEXT NOT NULL,
    zip        TEXT NOT NULL
);

CREATE TABLE saved_passengers (
    user_id    TEXT NOT NULL REFERENCES users,
    position   INTEGER NOT NULL,
    first_name TEXT NOT NULL,
    last_name  TEXT NOT NULL,
    dob        DATE NOT NULL,
    PRIMARY KEY (user_id, position)
);

CREATE TABLE payment_methods (
    id        TEXT PRIMARY KEY,
    user_id   TEXT NOT NULL REFERENCES users,
    source    TEXT NOT NULL CHECK (source IN ('credit_card', 'gift_card', 'certificate')),
    brand     TEXT,
    last_four TEXT,
    balance   DECIMAL(10, 2) CHECK (balance >= 0),
    -- A certificate leaves the profile when it is used. Its row stays, for the payments that name it.
    spent     BOOLEAN NOT NULL DEFAULT false,
    CHECK ((source = 'credit_card') = (balance IS NULL))
);
CREATE INDEX payment_methods_by_user ON payment_methods (user_id);

-- The timetable. Times are HH:MM:SS.
CREATE TABLE flights (
    flight_number    TEXT PRIMARY KEY,
    origin           TEXT NOT NULL,
    destination      TEXT NOT NULL,
    departs          TEXT NOT NULL,
    arrives          TEXT NOT NULL,
    arrives_next_day BOOLEAN NOT NULL
);
CREATE INDEX flights_by_route ON flights (origin, destination);

-- A flight on one date.
CREATE TABLE departures (
    flight_number       TEXT NOT NULL REFERENCES flights,
    date                DATE NOT NULL,
    status              TEXT NOT NULL CHECK (status IN (
                            'available', 'on time', 'delayed', 'flying', 'landed', 'cancelled')),
    estimated_departure TIMESTAMP,
    estimated_arrival   TIMESTAMP,
    actual_departure    TIMESTAMP,
    actual_arrival      TIMESTAMP,
    PRIMARY KEY (flight_number, date)
) WITHOUT ROWID;

CREATE TABLE fares (
    flight_number TEXT NOT NULL,
    date          DATE NOT NULL,
    cabin         TEXT NOT NULL CHECK (cabin IN ('basic_economy', 'economy', 'business')),
    seats         INTEGER NOT NULL CHECK (seats >= 0),
    price         DECIMAL(10, 2) NOT NULL,
    PRIMARY KEY (flight_number, date, cabin),
    FOREIGN KEY (flight_number, date) REFERENCES departures
) WITHOUT ROWID;

CREATE VIEW offers AS
SELECT flight_number, date, origin, destination, departs, arrives, arrives_next_day, cabin, seats, price
FROM flights JOIN departures USING (flight_number) JOIN fares USING (flight_number, date)
WHERE status = 'available';

-- The cabin and the passengers belong to the reservation, so they cannot differ between its flights.
CREATE TABLE reservations (
    id               TEXT PRIMARY KEY,
    user_id          TEXT NOT NULL REFERENCES users,
    origin           TEXT NOT NULL,
    destination      TEXT NOT NULL,
    flight_type      TEXT NOT NULL CHECK (flight_type IN ('one_way', 'round_trip')),
    cabin            TEXT NOT NULL CHECK (cabin IN ('basic_economy', 'economy', 'business')),
    total_baggages   INTEGER NOT NULL,
    nonfree_baggages INTEGER NOT NULL,
    insured          BOOLEAN NOT NULL,
    created_at       TIMESTAMP NOT NULL,
    cancelled_at     TIMESTAMP
);
CREATE INDEX reservations_by_user ON reservations (user_id);

-- The flights of a reservation, each with the price that was paid for one passenger.
CREATE TABLE segments (
    reservation_id TEXT NOT NULL REFERENCES reservations,
    position       INTEGER NOT NULL,
    flight_number  TEXT NOT NULL,
    date           DATE NOT NULL,
    price          DECIMAL(10, 2) NOT NULL,
    PRIMARY KEY (reservation_id, position),
    FOREIGN KEY (flight_number, date) REFERENCES departures
) WITHOUT ROWID;

-- The flights that a reservation had before each change of its flights or its cabin.
CREATE TABLE former_segments (
    reservation_id TEXT NOT NULL REFERENCES reservations,
    flight_number  TEXT NOT NULL,
    date           DATE NOT NULL,
    changed_at     TIMESTAMP NOT NULL,
    FOREIGN KEY (flight_number, date) REFERENCES departures
);
CREATE INDEX former_segments_by_reservation ON former_segments (reservation_id);

CREATE TABLE passengers (
    reservation_id TEXT NOT NULL REFERENCES reservations,
    position       INTEGER NOT NULL,
    first_name     TEXT NOT NULL,
    last_name      TEXT NOT NULL,
    dob            DATE NOT NULL,
    PRIMARY KEY (reservation_id, position)
) WITHOUT ROWID;

-- A negative amount is a refund.
CREATE TABLE payments (
    id             INTEGER PRIMARY KEY,
    reservation_id TEXT NOT NULL REFERENCES reservations,
    payment_id     TEXT NOT NULL REFERENCES payment_methods,
    amount         DECIMAL(10, 2) NOT NULL
);
CREATE INDEX payments_by_reservation ON payments (reservation_id);

-- What each certificate was sent for.
CREATE TABLE compensations (
    certificate_id TEXT PRIMARY KEY REFERENCES payment_methods,
    reservation_id TEXT NOT NULL REFERENCES reservations,
    cause          TEXT NOT NULL CHECK (cause IN ('cancelled', 'delayed')),
    UNIQUE (reservation_id, cause)
);

-- Ids to hand out, lowest first. One is unissued until a reservation or a payment method has it.
CREATE TABLE reservation_ids (id TEXT PRIMARY KEY);
CREATE TABLE certificate_ids (id TEXT PRIMARY KEY);
