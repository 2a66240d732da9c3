-- +goose Up
-- A plan is stored in parts, so that a decision writes only what it has changed. plans.state then holds its head.
-- A plan from before stays whole in plans.state, until its run is next changed.

CREATE TABLE plan_parts (
    run_id   BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    key      TEXT NOT NULL,
    version  BIGINT NOT NULL, -- the run's plan_version when the part last changed
    part     TEXT NOT NULL, -- JSON
    PRIMARY KEY (run_id, key)
);
CREATE INDEX plan_parts_by_version ON plan_parts (run_id, version);

ALTER TABLE runs ADD COLUMN plan_version BIGINT NOT NULL DEFAULT 0; -- 0 while the plan is whole
ALTER TABLE runs ADD COLUMN plan_size BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN behind BOOLEAN NOT NULL DEFAULT FALSE; -- it has more to decide than one transaction took
CREATE INDEX runs_behind ON runs (id) WHERE behind;

-- A short key stands for the demand, which can be too long for an index. A job from before gets its key when it is needed.
ALTER TABLE jobs ADD COLUMN line TEXT NOT NULL DEFAULT '';
DROP INDEX jobs_in_queue;
CREATE INDEX jobs_in_queue ON jobs (line, id) WHERE status = 'queued';
