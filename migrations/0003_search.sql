-- The words of a run's files and of pinned notes are indexed too, all under the id that the library lists.
DELETE FROM words WHERE upload_id IN (SELECT id FROM uploads WHERE run_id IS NOT NULL);

-- Uploads whose words and `sort_name` the next start makes anew, since SQL cannot.
CREATE TABLE unindexed (
    upload_id TEXT PRIMARY KEY
);

INSERT INTO unindexed SELECT id FROM uploads WHERE state = 'live' AND run_id IS NULL;
