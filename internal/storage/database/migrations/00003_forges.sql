-- +goose Up
-- A server's connections to GitHub and Gitea, and what passes through them.

CREATE TABLE forges (
    id             BIGINT PRIMARY KEY,
    name           TEXT NOT NULL UNIQUE,
    kind           TEXT NOT NULL,
    url            TEXT NOT NULL,
    credentials    TEXT NOT NULL, -- sealed JSON, or empty
    problem        TEXT NOT NULL DEFAULT '',
    next_write_at  BIGINT NOT NULL DEFAULT 0, -- paces the outbox
    caught_up_at   BIGINT NOT NULL,
    created_at     BIGINT NOT NULL
);

ALTER TABLE repositories ADD COLUMN forge_id BIGINT NOT NULL DEFAULT 0;
ALTER TABLE repositories ADD COLUMN forge_facts TEXT NOT NULL DEFAULT 'null'; -- JSON
ALTER TABLE repositories ADD COLUMN forks TEXT NOT NULL DEFAULT 'approve';
ALTER TABLE repositories ADD COLUMN default_permissions TEXT NOT NULL DEFAULT 'read';

ALTER TABLE runs ADD COLUMN pull TEXT NOT NULL DEFAULT 'null'; -- JSON
ALTER TABLE runs ADD COLUMN untrusted BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE runs ADD COLUMN unapproved BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE runs ADD COLUMN approved_by TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN branch TEXT NOT NULL DEFAULT '';
UPDATE runs SET branch = CASE WHEN ref LIKE 'refs/heads/%' THEN substr(ref, 12) ELSE substr(ref, 11) END;
CREATE INDEX runs_by_branch ON runs (branch, id);

-- The inbox. A row outlives its payload, so that a replay is known for one.
CREATE TABLE deliveries (
    id             BIGINT PRIMARY KEY,
    repository_id  BIGINT NOT NULL REFERENCES repositories ON DELETE CASCADE,
    guid           TEXT NOT NULL,
    digest         TEXT NOT NULL,
    event          TEXT NOT NULL,
    subject        TEXT NOT NULL, -- alike for those that tell of the same thing
    stand_in       BOOLEAN NOT NULL, -- polling found it
    payload        TEXT NOT NULL,
    tries          INTEGER NOT NULL DEFAULT 0,
    outcome        TEXT NOT NULL DEFAULT '',
    received_at    BIGINT NOT NULL,
    due_at         BIGINT -- NULL once it is handled
);
CREATE INDEX deliveries_by_guid ON deliveries (guid);
CREATE INDEX deliveries_by_digest ON deliveries (digest);
CREATE INDEX deliveries_by_subject ON deliveries (repository_id, subject);
CREATE INDEX deliveries_by_repository ON deliveries (repository_id, id);
CREATE INDEX deliveries_by_age ON deliveries (received_at);
CREATE INDEX deliveries_due ON deliveries (due_at) WHERE due_at IS NOT NULL;

-- The outbox. A row says that the forge may be behind, not what to tell it. Job 0 is the run's approval.
CREATE TABLE checks (
    run_id     BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    job_id     BIGINT NOT NULL,
    forge_id   BIGINT NOT NULL,
    version    INTEGER NOT NULL DEFAULT 1,
    name       TEXT NOT NULL DEFAULT '',
    remote_id  BIGINT NOT NULL DEFAULT 0,
    tries      INTEGER NOT NULL DEFAULT 0, -- since the last that succeeded
    due_at     BIGINT, -- NULL while the forge is up to date
    PRIMARY KEY (run_id, job_id)
);
CREATE INDEX checks_due ON checks (forge_id, due_at) WHERE due_at IS NOT NULL;

-- Each GITHUB_TOKEN that has not been revoked.
CREATE TABLE job_tokens (
    id          BIGINT PRIMARY KEY,
    lease_id    BIGINT NOT NULL,
    forge_id    BIGINT NOT NULL REFERENCES forges ON DELETE CASCADE,
    token       TEXT NOT NULL, -- sealed
    expires_at  BIGINT NOT NULL
);

CREATE TABLE signing_keys (
    id          TEXT PRIMARY KEY,
    key         TEXT NOT NULL, -- sealed
    signs_from  BIGINT NOT NULL
);
