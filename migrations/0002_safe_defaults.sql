-- Facts about the catalogue itself: its id, and the storage that it is bound to.
CREATE TABLE facts (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

-- Logins that were ended. A row goes once its cookie would have expired anyway.
CREATE TABLE ended_sessions (
    hash TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

-- A removed note can be restored for a while.
ALTER TABLE pins ADD COLUMN removed_at BIGINT;
CREATE INDEX removed_pins ON pins (removed_at) WHERE removed_at IS NOT NULL;

-- A job that starts again under the same key makes a run of each attempt, counted from 0.
ALTER TABLE uploads ADD COLUMN attempt BIGINT NOT NULL DEFAULT 0;
-- The number of restarts that its uploads stated.
ALTER TABLE uploads ADD COLUMN restarts BIGINT;
DROP INDEX runs_by_key;
CREATE UNIQUE INDEX runs_by_key ON uploads (token_hash, attempt) WHERE kind = 'run';

-- How many ranks a run's job has at least. NULL until the run has been counted.
ALTER TABLE uploads ADD COLUMN rank_count BIGINT;

-- The cause of a failed file's `problem`, or 'not_arrived'. A run's own `problem` says what it lacks.
ALTER TABLE uploads ADD COLUMN problem_code TEXT NOT NULL DEFAULT '';
UPDATE uploads SET problem_code = CASE
    WHEN problem LIKE 'The file is empty%' THEN 'empty_file'
    WHEN problem LIKE 'The file is truncated%' THEN 'truncated'
    WHEN problem LIKE 'This is a Git LFS%' THEN 'lfs_pointer'
    WHEN problem LIKE 'This %' THEN 'not_a_snapshot'
    WHEN problem LIKE '%which vramscope cannot read%' THEN 'unsupported'
    ELSE 'damaged'
END WHERE state = 'failed';
