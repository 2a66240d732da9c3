-- +goose Up
-- What lets a run be viewed, followed and published at a cost that does not grow with it.

-- The last change of each job. The numbers count up within a run.
CREATE TABLE job_changes (
    job_id  BIGINT PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    run_id  BIGINT NOT NULL,
    number  BIGINT NOT NULL
);
CREATE INDEX job_changes_in_order ON job_changes (run_id, number);
CREATE INDEX jobs_in_file_order ON jobs (run_id, run_attempt, position);

-- The summaries of a try's steps, which its result lacks.
CREATE TABLE summaries (
    lease_id  BIGINT NOT NULL REFERENCES leases ON DELETE CASCADE,
    step      INTEGER NOT NULL, -- its place among the result's steps, from 0
    size      BIGINT NOT NULL,
    markdown  BYTEA NOT NULL,
    PRIMARY KEY (lease_id, step)
);

-- The tries whose results may still hold summaries. A server moves those before it serves.
CREATE TABLE results_with_summaries (lease_id BIGINT PRIMARY KEY REFERENCES leases ON DELETE CASCADE);
INSERT INTO results_with_summaries (lease_id) SELECT id FROM leases WHERE result LIKE '%"summary":%';

-- The logs that may have enough in the database to be worth a blob.
CREATE TABLE logs_to_pack (
    lease_id  BIGINT PRIMARY KEY REFERENCES leases ON DELETE CASCADE,
    run_id    BIGINT NOT NULL
);
INSERT INTO logs_to_pack (lease_id, run_id) SELECT id, run_id FROM leases WHERE id IN (
    SELECT lease_id FROM log_parts WHERE content IS NOT NULL GROUP BY lease_id HAVING SUM(end_at - start_at) >= 4096);
CREATE INDEX log_parts_packed ON log_parts (lease_id, end_at) WHERE content IS NULL;

-- A forge's repositories take turns.
ALTER TABLE checks ADD COLUMN repository_id BIGINT NOT NULL DEFAULT 0;
UPDATE checks SET repository_id = (SELECT runs.repository_id FROM runs WHERE runs.id = checks.run_id);
DROP INDEX checks_due;
CREATE INDEX checks_due ON checks (forge_id, repository_id, due_at, job_id DESC) WHERE due_at IS NOT NULL;
CREATE INDEX checks_by_name ON checks (run_id, substr(name, 1, 200));
