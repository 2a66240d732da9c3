-- +goose Up
-- The sketch of each job's last pass in each scope, such as a branch or a pull request. It goes when its run does.

CREATE TABLE passes (
    workflow_id  BIGINT NOT NULL,
    job          TEXT NOT NULL, -- a digest of its id and its matrix values, and those of its callers
    scope        TEXT NOT NULL,
    run_id       BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    sketch       TEXT NOT NULL, -- base64
    PRIMARY KEY (workflow_id, job, scope)
);
CREATE INDEX passes_by_run ON passes (run_id);
