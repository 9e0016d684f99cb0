-- Append-only. Ids have no gaps: retention removes only the oldest.
CREATE TABLE records (
    id       INTEGER PRIMARY KEY,
    event_id BLOB NOT NULL UNIQUE,
    time     INTEGER NOT NULL,  -- when it happened, in nanoseconds
    stamp    INTEGER NOT NULL,  -- its OTLP timestamp
    kind     INTEGER NOT NULL,
    session  INTEGER,
    body     TEXT NOT NULL
);
CREATE INDEX records_by_session ON records (session) WHERE session IS NOT NULL;
CREATE INDEX rare_records ON records (kind) WHERE kind >= 5;

-- A narrow row for each record, in order of time, so that reports need not read bodies.
CREATE TABLE timeline (
    time        INTEGER NOT NULL,
    id          INTEGER NOT NULL,
    kind        INTEGER NOT NULL,
    shape       INTEGER NOT NULL,
    session     INTEGER,
    duration    INTEGER,
    input       INTEGER,
    output      INTEGER,
    cache_read  INTEGER,
    cache_write INTEGER,
    cost        REAL,
    PRIMARY KEY (time, id)
) WITHOUT ROWID;

-- Each distinct combination of the fields that many records share.
CREATE TABLE shapes (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    body    TEXT NOT NULL UNIQUE,
    last_id INTEGER NOT NULL
);

CREATE TABLE sessions (
    key        INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id TEXT NOT NULL,
    agent_tool TEXT NOT NULL,
    project    TEXT,
    first_time INTEGER,
    last_time  INTEGER,
    last_id    INTEGER NOT NULL DEFAULT 0,
    captured   INTEGER NOT NULL DEFAULT 0,  -- it has records that were not imported
    verified   INTEGER NOT NULL DEFAULT 0,  -- a healthy audit came after the agent's last event
    activity   TEXT NOT NULL DEFAULT 'stopped',
    held       INTEGER NOT NULL DEFAULT 0,
    due        INTEGER,
    state      TEXT,
    UNIQUE (session_id, agent_tool)
);
CREATE INDEX sessions_by_due ON sessions (due) WHERE due IS NOT NULL;

CREATE TABLE threads (
    thread_id  TEXT PRIMARY KEY,
    session_id TEXT NOT NULL
) WITHOUT ROWID;

-- Native telemetry on its way to the exporters: one OTLP request a row.
CREATE TABLE native (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    signal TEXT NOT NULL,
    items  INTEGER NOT NULL,
    size   INTEGER NOT NULL,
    body   BLOB NOT NULL
);
CREATE INDEX native_by_signal ON native (signal, id, items, size);

CREATE TABLE cursors (
    exporter    TEXT NOT NULL,
    stream      TEXT NOT NULL,
    start       INTEGER NOT NULL,
    position    INTEGER NOT NULL,
    delivered   INTEGER NOT NULL DEFAULT 0,
    rejected    INTEGER NOT NULL DEFAULT 0,
    unconfirmed INTEGER NOT NULL DEFAULT 0,
    filtered    INTEGER NOT NULL DEFAULT 0,
    expired     INTEGER NOT NULL DEFAULT 0,
    reply       TEXT,
    removed     INTEGER,  -- when it left the config; it resumes if it comes back
    PRIMARY KEY (exporter, stream)
) WITHOUT ROWID;

CREATE TABLE refusals (
    id       INTEGER PRIMARY KEY,
    exporter TEXT NOT NULL,
    stream   TEXT NOT NULL,
    first_id INTEGER NOT NULL,
    last_id  INTEGER NOT NULL,
    time     INTEGER NOT NULL,
    message  TEXT NOT NULL
);

-- Running totals of metrics.
CREATE TABLE series (
    family TEXT NOT NULL,
    key    TEXT NOT NULL,
    value  BLOB NOT NULL,
    PRIMARY KEY (family, key)
) WITHOUT ROWID;

CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB NOT NULL);
