-- Version 0.1 did not note the settings that a check rested on. No settings have the empty hash, so
-- such a check no longer holds.
UPDATE notes SET value = CAST(json_insert(CAST(value AS TEXT), '$.settings_hash', '') AS BLOB)
    WHERE name = 'last receipts' AND json_valid(CAST(value AS TEXT));

-- Version 0.1 took an infinite price. No real amount has 16 digits.
UPDATE timeline SET cost = NULL WHERE typeof(cost) = 'real' AND abs(cost) >= 1e15;
DELETE FROM series WHERE family = 'totals' AND json_valid(CAST(value AS TEXT))
    AND abs(CAST(CAST(value AS TEXT) ->> 'sum' AS REAL)) >= 1e15;

-- What `import` has read, so that it can skip what has not changed. Paths and names are keyed hashes.
CREATE TABLE import_ledger (key INTEGER PRIMARY KEY, scope TEXT NOT NULL, entry TEXT NOT NULL);
-- It rises whenever records of the session are corrected or removed.
ALTER TABLE sessions ADD COLUMN revisions INTEGER NOT NULL DEFAULT 0;
