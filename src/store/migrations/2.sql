-- Event ids leave the unique index on `records` for a table that is filled in batches.
-- SQLite cannot drop a constraint, and copying the table would need the store's size again in free
-- space. So the index is declared an ordinary one, which changes no stored byte, and is then dropped.
PRAGMA writable_schema = ON;
UPDATE sqlite_schema SET sql = replace(sql, 'NOT NULL UNIQUE', 'NOT NULL') WHERE name = 'records';
UPDATE sqlite_schema SET name = 'old_ids', sql = 'CREATE UNIQUE INDEX old_ids ON records (event_id)'
    WHERE name = 'sqlite_autoindex_records_1';
PRAGMA writable_schema = RESET;

-- The first eight bytes of each record's event id, up to the counter `ids_indexed_through`.
CREATE TABLE event_ids (head BLOB NOT NULL, id INTEGER NOT NULL, PRIMARY KEY (head, id)) WITHOUT ROWID;
INSERT INTO event_ids SELECT substr(event_id, 1, 8), id FROM records INDEXED BY old_ids ORDER BY event_id;
INSERT INTO counters SELECT 'ids_indexed_through', value FROM counters WHERE name = 'last_id';
DROP INDEX old_ids;

-- A session's whole state is saved now and then. In between, its row holds what has changed since.
CREATE TABLE session_states (key INTEGER PRIMARY KEY, state TEXT NOT NULL);
INSERT INTO session_states SELECT key, state FROM sessions WHERE state IS NOT NULL;
-- The old copies may hold paths that the metadata level keeps out of the file.
PRAGMA secure_delete = ON;
ALTER TABLE sessions DROP COLUMN state;
PRAGMA secure_delete = OFF;
ALTER TABLE sessions ADD COLUMN state_changes BLOB;

-- The daemon keeps the deadlines in memory.
DROP INDEX sessions_by_due;
