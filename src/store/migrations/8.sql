-- What calls did to files, encrypted. It is no part of their records, so it is never exported.
CREATE TABLE edits (record INTEGER PRIMARY KEY, session INTEGER NOT NULL, sealed BLOB NOT NULL);
CREATE INDEX edits_by_session ON edits (session);
-- However a record is removed, withdrawn or forgotten, its narrow row goes.
CREATE TRIGGER edits_follow_records AFTER DELETE ON timeline WHEN old.kind = 1
BEGIN
    DELETE FROM edits WHERE record = old.id;
END;

-- The folders on this machine in which sessions worked, encrypted.
CREATE TABLE folders (session INTEGER NOT NULL, sealed BLOB NOT NULL, UNIQUE (session, sealed));
