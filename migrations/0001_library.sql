-- SQLite and PostgreSQL run the same statements. Times are milliseconds since 1970.
-- A released migration is never edited: its checksum is in every catalogue.

-- One row per stored file, however many uploads share it.
CREATE TABLE files (
    hash TEXT PRIMARY KEY,
    stored_bytes BIGINT NOT NULL,
    summary TEXT NOT NULL,
    -- The analysis version and rules that the summary was made with.
    summary_stamp TEXT NOT NULL
);

-- Everything that has a link: a snapshot, or a run that gathers snapshots.
CREATE TABLE uploads (
    id TEXT PRIMARY KEY,
    -- 'snapshot' or 'run'
    kind TEXT NOT NULL,
    -- 'pending' until its file is safe, then 'live', then 'deleted' or 'expired'.
    -- 'failed' is a file of a run that could not be read.
    state TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    -- A run has the file and the peak of its worst rank.
    hash TEXT REFERENCES files (hash),
    peak_bytes BIGINT NOT NULL DEFAULT 0,
    ooms BIGINT NOT NULL DEFAULT 0,
    size_bytes BIGINT NOT NULL DEFAULT 0,
    name TEXT NOT NULL DEFAULT '',
    title TEXT NOT NULL DEFAULT '',
    -- The title, or else the name, in lower case.
    sort_name TEXT NOT NULL DEFAULT '',
    note TEXT NOT NULL DEFAULT '',
    tags TEXT NOT NULL DEFAULT '[]',
    unlisted BIGINT NOT NULL DEFAULT 0,
    uploader TEXT,
    token_hash TEXT,
    browser_hash TEXT,
    run_id TEXT REFERENCES uploads (id),
    members BIGINT NOT NULL DEFAULT 0,
    problem TEXT NOT NULL DEFAULT ''
);

CREATE INDEX uploads_by_hash ON uploads (hash);
CREATE INDEX uploads_by_run ON uploads (run_id) WHERE run_id IS NOT NULL;
CREATE UNIQUE INDEX runs_by_key ON uploads (token_hash) WHERE kind = 'run';
CREATE INDEX library_by_date ON uploads (created_at, id) WHERE state = 'live' AND run_id IS NULL;
CREATE INDEX library_by_peak ON uploads (peak_bytes, id) WHERE state = 'live' AND run_id IS NULL;
CREATE INDEX library_by_size ON uploads (size_bytes, id) WHERE state = 'live' AND run_id IS NULL;
CREATE INDEX library_by_name ON uploads (sort_name, id) WHERE state = 'live' AND run_id IS NULL;

-- The search index. Bytes compare alike on both back ends, whatever the collation.
CREATE TABLE words (
    word BYTEA NOT NULL,
    upload_id TEXT NOT NULL REFERENCES uploads (id),
    PRIMARY KEY (word, upload_id)
);

CREATE INDEX words_by_upload ON words (upload_id, word);

-- Notes on one instant of a chart.
CREATE TABLE pins (
    id TEXT PRIMARY KEY,
    upload_id TEXT NOT NULL REFERENCES uploads (id),
    device BIGINT NOT NULL,
    -- NULL is the instant before the first event.
    event BIGINT,
    text TEXT NOT NULL,
    author TEXT,
    created_at BIGINT NOT NULL
);

CREATE INDEX pins_by_upload ON pins (upload_id);
