-- Whether the capture rules keep a session or a thread, which is known only by a hash of its id.
CREATE TABLE placements (
    thread  BLOB PRIMARY KEY,
    is_kept INTEGER NOT NULL,
    rule    INTEGER NOT NULL,  -- a hash of the patterns that decided
    time    INTEGER NOT NULL
) WITHOUT ROWID;

-- Native telemetry, encrypted, that waits until a hook has named the folder of its session.
CREATE TABLE unplaced (
    id     INTEGER PRIMARY KEY,
    thread BLOB NOT NULL,
    time   INTEGER NOT NULL,
    signal TEXT NOT NULL,
    items  INTEGER NOT NULL,
    sealed BLOB NOT NULL
);

-- What `forget` has deleted, by a hash of its id or name. Nothing of it from before that time is stored again.
CREATE TABLE forgotten (subject BLOB PRIMARY KEY, before INTEGER NOT NULL) WITHOUT ROWID;
