-- To be run after Pagila's schema, by its owner. The gate connects as a member of `support`.
DO $$ BEGIN CREATE ROLE support; EXCEPTION WHEN duplicate_object THEN END $$;
GRANT SELECT ON rental, inventory, film TO support;
GRANT UPDATE (return_date) ON rental TO support;
GRANT USAGE, CREATE ON SCHEMA public TO support;

-- With no caller the setting is null or empty, and no row is seen.
ALTER TABLE rental ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_rentals ON rental TO support
    USING (customer_id = nullif(current_setting('app.customer_id', true), '')::int);

-- A fact cannot lock a row under row-level security, so this makes sure again that the film is out.
CREATE FUNCTION return_film(wanted int, at timestamptz) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    days int;
BEGIN
    UPDATE rental SET return_date = at WHERE rental_id = wanted AND return_date IS NULL
    RETURNING at::date - rental_date::date INTO STRICT days;
    RETURN days;
END $$;
