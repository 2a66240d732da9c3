-- +goose Up
-- Times are Unix milliseconds. A row is an upload in progress until `complete` is 1.

CREATE TABLE artifacts (
    id          BIGINT PRIMARY KEY,
    repository  TEXT NOT NULL,
    run_key     TEXT NOT NULL,
    run_number  BIGINT NOT NULL,
    job_key     TEXT NOT NULL,
    name        TEXT NOT NULL,
    mime_type   TEXT NOT NULL,
    packed      INTEGER NOT NULL,
    size        BIGINT NOT NULL DEFAULT 0,
    digest      TEXT NOT NULL DEFAULT '',
    complete    INTEGER NOT NULL DEFAULT 0,
    created_at  BIGINT NOT NULL,
    expires_at  BIGINT NOT NULL,
    UNIQUE (run_key, name)
);
CREATE INDEX artifacts_by_repository ON artifacts (repository, run_number);
CREATE INDEX artifacts_by_job ON artifacts (job_key);
CREATE INDEX artifacts_by_expiry ON artifacts (expires_at);

CREATE TABLE caches (
    id          BIGINT PRIMARY KEY,
    repository  TEXT NOT NULL,
    scope       TEXT NOT NULL,
    key         TEXT NOT NULL,
    version     TEXT NOT NULL,
    job_key     TEXT NOT NULL,
    size        BIGINT NOT NULL DEFAULT 0,
    complete    INTEGER NOT NULL DEFAULT 0,
    created_at  BIGINT NOT NULL,
    used_at     BIGINT NOT NULL
);
CREATE UNIQUE INDEX caches_by_key ON caches (repository, scope, version, key) WHERE complete = 1;
CREATE INDEX caches_by_use ON caches (repository, used_at);
CREATE INDEX caches_in_progress ON caches (job_key) WHERE complete = 0;

-- One counter, so that an id is never given out again, on any database.
CREATE TABLE last_id (value BIGINT NOT NULL);
INSERT INTO last_id VALUES (0);
