-- +goose Up
-- What a server keeps. Times are Unix milliseconds. A column that ends in _key holds a name in lower case.

-- The last id of each table.
CREATE TABLE counters (name TEXT PRIMARY KEY, value BIGINT NOT NULL);
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE tokens (
    id          BIGINT PRIMARY KEY,
    name        TEXT NOT NULL,
    role        TEXT NOT NULL,
    digest      TEXT NOT NULL UNIQUE,
    created_at  BIGINT NOT NULL,
    expires_at  BIGINT,
    revoked_at  BIGINT
);
CREATE UNIQUE INDEX tokens_by_name ON tokens (lower(name)) WHERE revoked_at IS NULL;

-- A browser that has signed in, with a token or through OpenID Connect.
CREATE TABLE sessions (
    digest      TEXT PRIMARY KEY,
    token_id    BIGINT NOT NULL, -- or 0
    name        TEXT NOT NULL,
    role        TEXT NOT NULL,
    expires_at  BIGINT NOT NULL
);

CREATE TABLE audit (
    id          BIGINT PRIMARY KEY,
    created_at  BIGINT NOT NULL,
    actor       TEXT NOT NULL,
    action      TEXT NOT NULL,
    target      TEXT NOT NULL,
    address     TEXT NOT NULL,
    allowed     BOOLEAN NOT NULL
);
CREATE INDEX audit_by_time ON audit (created_at);

-- A scope is "owner", "owner/name" or "owner/name:environment", in lower case.
CREATE TABLE secrets (
    scope       TEXT NOT NULL,
    name        TEXT NOT NULL,
    value       TEXT NOT NULL, -- sealed
    updated_at  BIGINT NOT NULL,
    PRIMARY KEY (scope, name)
);
CREATE TABLE variables (
    scope       TEXT NOT NULL,
    name        TEXT NOT NULL,
    value       TEXT NOT NULL,
    updated_at  BIGINT NOT NULL,
    PRIMARY KEY (scope, name)
);

CREATE TABLE repositories (
    id              BIGINT PRIMARY KEY,
    name            TEXT NOT NULL,
    name_key        TEXT NOT NULL UNIQUE,
    url             TEXT NOT NULL,
    credentials     TEXT NOT NULL, -- sealed, or empty
    default_branch  TEXT NOT NULL,
    priority        INTEGER NOT NULL,
    poll_seconds    INTEGER NOT NULL,
    shares_actions  BOOLEAN NOT NULL,
    public          TEXT NOT NULL,
    problem         TEXT NOT NULL DEFAULT '',
    last_lease_id   BIGINT NOT NULL DEFAULT 0,
    created_at      BIGINT NOT NULL
);

-- Each branch and tag as it was when its push last started runs.
CREATE TABLE refs (
    repository_id  BIGINT NOT NULL REFERENCES repositories ON DELETE CASCADE,
    name           TEXT NOT NULL,
    commit_id      TEXT NOT NULL,
    PRIMARY KEY (repository_id, name)
);

CREATE TABLE workflows (
    id             BIGINT PRIMARY KEY,
    repository_id  BIGINT NOT NULL REFERENCES repositories ON DELETE CASCADE,
    path           TEXT NOT NULL,
    name           TEXT NOT NULL,
    present        BOOLEAN NOT NULL DEFAULT FALSE, -- on the default branch
    follows_runs   BOOLEAN NOT NULL DEFAULT FALSE, -- it listens for workflow_run there
    disabled       BOOLEAN NOT NULL DEFAULT FALSE,
    last_number    BIGINT NOT NULL DEFAULT 0,
    created_at     BIGINT NOT NULL,
    updated_at     BIGINT NOT NULL,
    UNIQUE (repository_id, path)
);

CREATE TABLE schedules (
    workflow_id  BIGINT NOT NULL REFERENCES workflows ON DELETE CASCADE,
    cron         TEXT NOT NULL,
    zone         TEXT NOT NULL,
    due_at       BIGINT,
    PRIMARY KEY (workflow_id, cron, zone)
);
CREATE INDEX schedules_by_time ON schedules (due_at);

CREATE TABLE environments (
    id             BIGINT PRIMARY KEY,
    repository_id  BIGINT NOT NULL REFERENCES repositories ON DELETE CASCADE,
    name           TEXT NOT NULL,
    name_key       TEXT NOT NULL,
    rules          TEXT NOT NULL, -- JSON
    UNIQUE (repository_id, name_key)
);

-- A run, as its latest attempt stands.
CREATE TABLE runs (
    id                BIGINT PRIMARY KEY,
    repository_id     BIGINT NOT NULL REFERENCES repositories ON DELETE CASCADE,
    workflow_id       BIGINT NOT NULL,
    number            BIGINT NOT NULL,
    name              TEXT NOT NULL,
    path              TEXT NOT NULL,
    event             TEXT NOT NULL,
    ref               TEXT NOT NULL,
    commit_id         TEXT NOT NULL,
    head              TEXT NOT NULL, -- JSON
    actor             TEXT NOT NULL,
    depth             INTEGER NOT NULL, -- how many runs led to it through workflow_run
    created_at        BIGINT NOT NULL,
    attempt           INTEGER NOT NULL,
    title             TEXT NOT NULL,
    triggering_actor  TEXT NOT NULL,
    status            TEXT NOT NULL,
    conclusion        TEXT NOT NULL,
    cancelled_by      TEXT NOT NULL,
    halted            BOOLEAN NOT NULL,
    begun             BOOLEAN NOT NULL, -- a runner has had one of its jobs
    revision          TEXT NOT NULL, -- new with every change, so that a plan in memory can tell whether it is current
    notices           TEXT NOT NULL, -- JSON
    started_at        BIGINT NOT NULL,
    updated_at        BIGINT NOT NULL
);
CREATE INDEX runs_by_repository ON runs (repository_id, id);
CREATE INDEX runs_by_workflow ON runs (workflow_id, id);
CREATE UNIQUE INDEX runs_by_number ON runs (workflow_id, number);
CREATE INDEX runs_by_ref ON runs (ref, id);
CREATE INDEX runs_by_commit ON runs (commit_id);
CREATE INDEX runs_by_status ON runs (status, updated_at);

CREATE TABLE earlier_attempts (
    run_id   BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    attempt  INTEGER NOT NULL,
    run      TEXT NOT NULL, -- JSON
    PRIMARY KEY (run_id, attempt)
);

-- A workflow's text with that of the workflows that it calls.
CREATE TABLE bundles (digest TEXT PRIMARY KEY, bundle TEXT NOT NULL);

CREATE TABLE plans (
    run_id    BIGINT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    bundle    TEXT NOT NULL,
    policy    TEXT NOT NULL,
    state     TEXT NOT NULL -- JSON; it may lack the results of jobs that led to no other decision
);
CREATE INDEX plans_by_bundle ON plans (bundle);

-- What the workflows that listen for workflow_run have not been told yet.
CREATE TABLE run_events (
    id      BIGINT PRIMARY KEY,
    run_id  BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    action  TEXT NOT NULL,
    run     TEXT NOT NULL -- JSON
);

-- The commit that an action's ref stands for throughout a run.
CREATE TABLE pins (
    run_id      BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    repository  TEXT NOT NULL,
    ref         TEXT NOT NULL,
    commit_id   TEXT NOT NULL,
    notice      TEXT NOT NULL,
    PRIMARY KEY (run_id, repository, ref)
);

CREATE TABLE reviews (
    run_id           BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    run_attempt      INTEGER NOT NULL,
    environment_key  TEXT NOT NULL,
    approved         BOOLEAN NOT NULL,
    actor            TEXT NOT NULL,
    comment          TEXT NOT NULL,
    PRIMARY KEY (run_id, run_attempt, environment_key)
);

-- In the order of their ids: a concurrency group's holder, then those that wait.
CREATE TABLE group_members (
    id             BIGINT PRIMARY KEY,
    repository_id  BIGINT NOT NULL,
    name_key       TEXT NOT NULL,
    run_id         BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    leg            TEXT NOT NULL,
    deadline       BIGINT
);
CREATE INDEX group_members_by_group ON group_members (repository_id, name_key, id);
CREATE INDEX group_members_by_run ON group_members (run_id, leg);
CREATE INDEX group_members_by_deadline ON group_members (deadline) WHERE deadline IS NOT NULL;

CREATE TABLE jobs (
    id            BIGINT PRIMARY KEY,
    run_id        BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    run_attempt   INTEGER NOT NULL,
    leg           TEXT NOT NULL,
    position      TEXT NOT NULL, -- sorts in the order of the files
    origin_id     BIGINT NOT NULL, -- the job whose leases are its own: itself, unless a re-run kept it
    facts         TEXT NOT NULL, -- JSON
    demand        TEXT NOT NULL, -- JSON; alike for all the jobs that are interchangeable in the queue
    status        TEXT NOT NULL,
    conclusion    TEXT NOT NULL,
    fault         TEXT NOT NULL, -- JSON
    fault_cause   TEXT NOT NULL,
    deadline      BIGINT, -- when it stops waiting
    created_at    BIGINT NOT NULL,
    queued_at     BIGINT,
    completed_at  BIGINT,
    UNIQUE (run_id, run_attempt, leg)
);
CREATE INDEX jobs_in_queue ON jobs (demand, id) WHERE status = 'queued';
CREATE INDEX jobs_by_cause ON jobs (fault_cause, run_id) WHERE fault_cause <> '';
CREATE INDEX jobs_in_review ON jobs (run_id) WHERE status = 'waiting';
CREATE INDEX jobs_by_deadline ON jobs (deadline) WHERE deadline IS NOT NULL;

CREATE TABLE runners (
    id                 BIGINT PRIMARY KEY,
    name               TEXT NOT NULL UNIQUE,
    key_digest         TEXT NOT NULL UNIQUE,
    session            BIGINT NOT NULL, -- counts its starts
    version            TEXT NOT NULL,
    offer              TEXT NOT NULL, -- JSON
    ephemeral          BOOLEAN NOT NULL,
    spent              BOOLEAN NOT NULL, -- an ephemeral runner has had its job
    leaving            BOOLEAN NOT NULL, -- it was told to stop
    drained_by         TEXT NOT NULL,
    unhealthy          TEXT NOT NULL,
    strikes            TEXT NOT NULL, -- JSON
    quarantine         TEXT NOT NULL,
    quarantined_until  BIGINT,
    readings           TEXT NOT NULL, -- JSON
    seen_at            BIGINT NOT NULL,
    online_until       BIGINT
);

-- One attempt of a job on a runner. Its id is the epoch that each of the runner's writes carries.
CREATE TABLE leases (
    id             BIGINT PRIMARY KEY,
    job_id         BIGINT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    run_id         BIGINT NOT NULL,
    repository_id  BIGINT NOT NULL,
    runner_id      BIGINT NOT NULL,
    runner_name    TEXT NOT NULL,
    session        BIGINT NOT NULL,
    share          TEXT NOT NULL, -- JSON
    stop_reason    TEXT NOT NULL DEFAULT '',
    stop_at_once   BOOLEAN NOT NULL DEFAULT FALSE,
    started_at     BIGINT NOT NULL,
    expires_at     BIGINT NOT NULL,
    ended_at       BIGINT,
    log_size       BIGINT NOT NULL DEFAULT 0,
    readings       TEXT NOT NULL DEFAULT '{}', -- JSON
    cause          TEXT NOT NULL DEFAULT '',
    inferred       BOOLEAN NOT NULL DEFAULT FALSE, -- text named the cause
    failed_tests   TEXT NOT NULL DEFAULT '[]', -- JSON
    result         TEXT NOT NULL DEFAULT '{}' -- JSON
);
CREATE INDEX leases_by_job ON leases (job_id);
CREATE INDEX leases_by_time ON leases (started_at);
CREATE UNIQUE INDEX one_live_lease ON leases (job_id) WHERE ended_at IS NULL;
CREATE INDEX leases_by_runner ON leases (runner_id) WHERE ended_at IS NULL;
CREATE INDEX leases_by_repository ON leases (repository_id) WHERE ended_at IS NULL;
CREATE INDEX leases_by_expiry ON leases (expires_at) WHERE ended_at IS NULL;

-- The bytes of a log from start_at up to end_at. Without content they are a blob.
CREATE TABLE log_parts (
    lease_id  BIGINT NOT NULL REFERENCES leases ON DELETE CASCADE,
    start_at  BIGINT NOT NULL,
    end_at    BIGINT NOT NULL,
    lines     BIGINT NOT NULL,
    content   BYTEA,
    PRIMARY KEY (lease_id, end_at)
);
