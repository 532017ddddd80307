-- The listed uploads that name one job are its history.
ALTER TABLE uploads ADD COLUMN job TEXT NOT NULL DEFAULT '';
ALTER TABLE uploads ADD COLUMN commit_id TEXT NOT NULL DEFAULT '';
CREATE INDEX history_by_job ON uploads (job, created_at) WHERE state = 'live' AND run_id IS NULL AND job <> '';

-- What a job's history keeps of an upload that has expired.
CREATE TABLE expired_points (
    id TEXT PRIMARY KEY REFERENCES uploads (id),
    job TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    -- Its commit and its figures, as JSON.
    measurement TEXT NOT NULL,
    -- The hash of the file that is gone, and the analysis version and rules that the figures were made with.
    hash TEXT NOT NULL,
    summary_stamp TEXT NOT NULL,
    -- So that its uploader can still delete it.
    token_hash TEXT,
    browser_hash TEXT
);

CREATE INDEX expired_points_by_job ON expired_points (job, created_at);
