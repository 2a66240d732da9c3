-- A server of format 2, with a run that has ended and one that is queued. Its key is 63 zeros and a 2.
BEGIN TRANSACTION;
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
CREATE TABLE audit (
    id          BIGINT PRIMARY KEY,
    created_at  BIGINT NOT NULL,
    actor       TEXT NOT NULL,
    action      TEXT NOT NULL,
    target      TEXT NOT NULL,
    address     TEXT NOT NULL,
    allowed     BOOLEAN NOT NULL
);
INSERT INTO "audit" VALUES(1,1798220371145,'admin','repository.add','/repos/acme/models','127.0.0.1',1);
INSERT INTO "audit" VALUES(2,1798220371162,'admin','variable.set','/owners/acme/variables/V','127.0.0.1',1);
INSERT INTO "audit" VALUES(3,1798220371186,'admin','secret.set','/repos/acme/models/secrets/S','127.0.0.1',1);
INSERT INTO "audit" VALUES(4,1798220371218,'admin','workflow.dispatch','/repos/acme/models/actions/workflows/ci.yml/dispatches (run 1)','127.0.0.1',1);
INSERT INTO "audit" VALUES(5,1798220371238,'admin','token.create','/tokens/runner-2 (runner)','127.0.0.1',1);
INSERT INTO "audit" VALUES(6,1798220371430,'admin','workflow.dispatch','/repos/acme/models/actions/workflows/ci.yml/dispatches (run 2)','127.0.0.1',1);
CREATE TABLE bundles (digest TEXT PRIMARY KEY, bundle TEXT NOT NULL);
INSERT INTO "bundles" VALUES('16803a65cf3fb22acd0caaf4e7b77d92a6b5494370ecb0d5c89cf70dfc1b90f4','{"path":".github/workflows/ci.yml","files":{".github/workflows/ci.yml":{"text":"on: workflow_dispatch\njobs: {a: {runs-on: x, steps: [uses: actions/checkout@v5, run: \"echo ${{ vars.V }}; test ${{ secrets.S }} = hunter22\"]}}"}}}');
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
CREATE TABLE counters (name TEXT PRIMARY KEY, value BIGINT NOT NULL);
INSERT INTO "counters" VALUES('tokens',2);
INSERT INTO "counters" VALUES('repositories',1);
INSERT INTO "counters" VALUES('workflows',1);
INSERT INTO "counters" VALUES('audit',6);
INSERT INTO "counters" VALUES('runs',2);
INSERT INTO "counters" VALUES('jobs',2);
INSERT INTO "counters" VALUES('runners',1);
INSERT INTO "counters" VALUES('leases',1);
CREATE TABLE earlier_attempts (
    run_id   BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    attempt  INTEGER NOT NULL,
    run      TEXT NOT NULL, -- JSON
    PRIMARY KEY (run_id, attempt)
);
CREATE TABLE environments (
    id             BIGINT PRIMARY KEY,
    repository_id  BIGINT NOT NULL REFERENCES repositories ON DELETE CASCADE,
    name           TEXT NOT NULL,
    name_key       TEXT NOT NULL,
    rules          TEXT NOT NULL, -- JSON
    UNIQUE (repository_id, name_key)
);
CREATE TABLE goose_db_version (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO "goose_db_version" VALUES(1,0,1,'2026-12-25 17:39:30');
INSERT INTO "goose_db_version" VALUES(2,1,1,'2026-12-25 17:39:30');
INSERT INTO "goose_db_version" VALUES(3,2,1,'2026-12-25 17:39:30');
CREATE TABLE group_members (
    id             BIGINT PRIMARY KEY,
    repository_id  BIGINT NOT NULL,
    name_key       TEXT NOT NULL,
    run_id         BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    leg            TEXT NOT NULL,
    deadline       BIGINT
);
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
INSERT INTO "jobs" VALUES(1,1,1,'a','00000000',1,'{"id":"a","name":"a","labels":["x"],"runs_on":".github/workflows/ci.yml:2:21","queue_timeout":3153600000000000000}','{"repository":1,"labels":["x"]}','completed','success','null','',NULL,1798220371215,1798220371215,1798220371397);
INSERT INTO "jobs" VALUES(2,2,1,'a','00000000',2,'{"id":"a","name":"a","labels":["x"],"runs_on":".github/workflows/ci.yml:2:21","queue_timeout":3153600000000000000}','{"repository":1,"labels":["x"]}','queued','','null','',4951820371428,1798220371428,1798220371428,NULL);
CREATE TABLE last_id (value BIGINT NOT NULL);
INSERT INTO "last_id" VALUES(0);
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
INSERT INTO "leases" VALUES(1,1,1,1,1,'one',1,'{"slots":1}','',0,1798220371291,1798220391297,1798220371397,278,'{"memory_total":25273536512,"memory_available":24593297408,"disk_free":70559592448}','',0,'[]','{"conclusion":"success","steps":[{"number":1,"name":"Run actions/checkout@v5","conclusion":"success","outcome":"success","exit_code":0,"started_at":"2026-12-25T17:39:31.306531932Z","completed_at":"2026-12-25T17:39:31.392375599Z"},{"number":2,"name":"Run echo kept; test *** = ***","conclusion":"success","outcome":"success","exit_code":0,"usage":{"peak_memory":0,"free_disk":70559330304,"cpu_seconds":0.00221},"started_at":"2026-12-25T17:39:31.392399665Z","completed_at":"2026-12-25T17:39:31.395442866Z"}],"started_at":"2026-12-25T17:39:31.298526139Z","completed_at":"2026-12-25T17:39:31.395500652Z"}');
CREATE TABLE log_parts (
    lease_id  BIGINT NOT NULL REFERENCES leases ON DELETE CASCADE,
    start_at  BIGINT NOT NULL,
    end_at    BIGINT NOT NULL,
    lines     BIGINT NOT NULL,
    content   BYTEA,
    PRIMARY KEY (lease_id, end_at)
);
INSERT INTO "log_parts" VALUES(1,0,278,5,X'323032362D31322D32355431373A33393A33312E3239383434365A20302052756E6E65723A206F6E650A323032362D31322D32355431373A33393A33312E3330363533395A20312023235B737465705D52756E20616374696F6E732F636865636B6F75744076350A323032362D31322D32355431373A33393A33312E3339323335345A203120436865636B6564206F757420726566732F746167732F7631206174206337373631336530653362350A323032362D31322D32355431373A33393A33312E3339323430315A20322023235B737465705D52756E206563686F206B6570743B2074657374202A2A2A203D202A2A2A0A323032362D31322D32355431373A33393A33312E3339353032365A2032206B6570740A');
CREATE TABLE pins (
    run_id      BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    repository  TEXT NOT NULL,
    ref         TEXT NOT NULL,
    commit_id   TEXT NOT NULL,
    notice      TEXT NOT NULL,
    PRIMARY KEY (run_id, repository, ref)
);
CREATE TABLE plans (
    run_id    BIGINT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    bundle    TEXT NOT NULL,
    policy    TEXT NOT NULL,
    state     TEXT NOT NULL -- JSON; it may lack the results of jobs that led to no other decision
);
INSERT INTO "plans" VALUES(1,'16803a65cf3fb22acd0caaf4e7b77d92a6b5494370ecb0d5c89cf70dfc1b90f4','','{"version":1,"title":".github/workflows/ci.yml","github":{"actor":"admin","actor_id":"0","api_url":"https://api.github.com","base_ref":"","event_name":"workflow_dispatch","graphql_url":"https://api.github.com/graphql","head_ref":"","ref":"refs/tags/v1","ref_name":"v1","ref_type":"tag","repository":"acme/models","repositoryUrl":"git://github.com/acme/models.git","repository_id":"1","repository_owner":"acme","repository_owner_id":"0","retention_days":"90","run_attempt":"1","run_id":"1","run_number":"1","secret_source":"Actions","server_url":"https://github.com","sha":"c77613e0e3b59536be1d196b3753b8af7815a153","triggering_actor":"admin","workflow":".github/workflows/ci.yml","workflow_ref":"acme/models/.github/workflows/ci.yml@refs/tags/v1","workflow_sha":"c77613e0e3b59536be1d196b3753b8af7815a153","ref_protected":false,"event":{"repository":{"default_branch":"main","full_name":"acme/models","html_url":"https://github.com/acme/models","name":"models","owner":{"login":"acme"},"fork":false,"id":1,"clone_url":"/srv/models"},"sender":{"login":"admin","type":"User"},"ref":"refs/tags/v1","workflow":".github/workflows/ci.yml","inputs":{}}},"vars":{"V":"kept"},"selection":{},"root":{"key":"","name":"","status":"completed","inputs":{},"jobs":[{"id":"a","legs":[{"key":"a","name":"a","status":"completed","labels":["x"],"timeout_minutes":360,"cancel_timeout_minutes":5,"conclusion":"success","announced":true}],"result":"success","fail_fast":true,"max_parallel":1}],"conclusion":"success","announced":true}}');
INSERT INTO "plans" VALUES(2,'16803a65cf3fb22acd0caaf4e7b77d92a6b5494370ecb0d5c89cf70dfc1b90f4','','{"version":1,"title":".github/workflows/ci.yml","github":{"actor":"admin","actor_id":"0","api_url":"https://api.github.com","base_ref":"","event_name":"workflow_dispatch","graphql_url":"https://api.github.com/graphql","head_ref":"","ref":"refs/heads/main","ref_name":"main","ref_type":"branch","repository":"acme/models","repositoryUrl":"git://github.com/acme/models.git","repository_id":"1","repository_owner":"acme","repository_owner_id":"0","retention_days":"90","run_attempt":"1","run_id":"2","run_number":"2","secret_source":"Actions","server_url":"https://github.com","sha":"c77613e0e3b59536be1d196b3753b8af7815a153","triggering_actor":"admin","workflow":".github/workflows/ci.yml","workflow_ref":"acme/models/.github/workflows/ci.yml@refs/heads/main","workflow_sha":"c77613e0e3b59536be1d196b3753b8af7815a153","ref_protected":false,"event":{"repository":{"default_branch":"main","full_name":"acme/models","html_url":"https://github.com/acme/models","name":"models","owner":{"login":"acme"},"fork":false,"id":1,"clone_url":"/srv/models"},"sender":{"login":"admin","type":"User"},"ref":"refs/heads/main","workflow":".github/workflows/ci.yml","inputs":{}}},"vars":{"V":"kept"},"selection":{},"root":{"key":"","name":"","status":"active","inputs":{},"jobs":[{"id":"a","legs":[{"key":"a","name":"a","status":"active","labels":["x"],"timeout_minutes":360,"cancel_timeout_minutes":5}],"fail_fast":true,"max_parallel":1}]}}');
CREATE TABLE refs (
    repository_id  BIGINT NOT NULL REFERENCES repositories ON DELETE CASCADE,
    name           TEXT NOT NULL,
    commit_id      TEXT NOT NULL,
    PRIMARY KEY (repository_id, name)
);
INSERT INTO "refs" VALUES(1,'refs/heads/main','c77613e0e3b59536be1d196b3753b8af7815a153');
INSERT INTO "refs" VALUES(1,'refs/tags/v1','c77613e0e3b59536be1d196b3753b8af7815a153');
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
INSERT INTO "repositories" VALUES(1,'acme/models','acme/models','/srv/models','','main',0,0,0,'nothing','',1,1798220371094);
CREATE TABLE reviews (
    run_id           BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    run_attempt      INTEGER NOT NULL,
    environment_key  TEXT NOT NULL,
    approved         BOOLEAN NOT NULL,
    actor            TEXT NOT NULL,
    comment          TEXT NOT NULL,
    PRIMARY KEY (run_id, run_attempt, environment_key)
);
CREATE TABLE run_events (
    id      BIGINT PRIMARY KEY,
    run_id  BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    action  TEXT NOT NULL,
    run     TEXT NOT NULL -- JSON
);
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
INSERT INTO "runs" VALUES(1,1,1,1,'.github/workflows/ci.yml','.github/workflows/ci.yml','workflow_dispatch','refs/tags/v1','c77613e0e3b59536be1d196b3753b8af7815a153','{"id":"c77613e0e3b59536be1d196b3753b8af7815a153","tree":"8b45f73e2a57108f16088982983aac225ce73ca5","parent":"","author_name":"ada","author_email":"ada@localhost","time":"2026-01-01T00:00:00+00:00","message":"first"}','admin',0,1798220371215,1,'.github/workflows/ci.yml','admin','completed','success','',0,1,'RY5XGTBC3KZT5GIVWXB6Y6N4UH','null',1798220371215,1798220371397);
INSERT INTO "runs" VALUES(2,1,1,2,'.github/workflows/ci.yml','.github/workflows/ci.yml','workflow_dispatch','refs/heads/main','c77613e0e3b59536be1d196b3753b8af7815a153','{"id":"c77613e0e3b59536be1d196b3753b8af7815a153","tree":"8b45f73e2a57108f16088982983aac225ce73ca5","parent":"","author_name":"ada","author_email":"ada@localhost","time":"2026-01-01T00:00:00+00:00","message":"first"}','admin',0,1798220371428,1,'.github/workflows/ci.yml','admin','queued','','',0,0,'PYTT45TQSQM52S3H77DONYHVDK','null',1798220371428,1798220371428);
CREATE TABLE schedules (
    workflow_id  BIGINT NOT NULL REFERENCES workflows ON DELETE CASCADE,
    cron         TEXT NOT NULL,
    zone         TEXT NOT NULL,
    due_at       BIGINT,
    PRIMARY KEY (workflow_id, cron, zone)
);
CREATE TABLE secrets (
    scope       TEXT NOT NULL,
    name        TEXT NOT NULL,
    value       TEXT NOT NULL, -- sealed
    updated_at  BIGINT NOT NULL,
    PRIMARY KEY (scope, name)
);
INSERT INTO "secrets" VALUES('acme/models','S','IRSXdyZpebspvuYtIandP82+FZlWPAcIdgEG1b1Q2jUDxqgz',1798220371185);
CREATE TABLE sessions (
    digest      TEXT PRIMARY KEY,
    token_id    BIGINT NOT NULL, -- or 0
    name        TEXT NOT NULL,
    role        TEXT NOT NULL,
    expires_at  BIGINT NOT NULL
);
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "settings" VALUES('key_check','2a7820e715aea3a379b2570d537a0bf48bfd65a6f55a3f631e4923f539b8087a');
INSERT INTO "settings" VALUES('admin_token','written');
CREATE TABLE tokens (
    id          BIGINT PRIMARY KEY,
    name        TEXT NOT NULL,
    role        TEXT NOT NULL,
    digest      TEXT NOT NULL UNIQUE,
    created_at  BIGINT NOT NULL,
    expires_at  BIGINT,
    revoked_at  BIGINT
);
INSERT INTO "tokens" VALUES(1,'admin','admin','89c13436fdb5fd0976a244b8ce55314da16822289e4a3df4c3b40c6fb9260b8a',1798220370098,NULL,NULL);
INSERT INTO "tokens" VALUES(2,'runner-2','runner','d3bfe56a643b6d8ebcf036db4f837404526601bda7909e9e199aff1104327308',1798220371237,NULL,NULL);
CREATE TABLE variables (
    scope       TEXT NOT NULL,
    name        TEXT NOT NULL,
    value       TEXT NOT NULL,
    updated_at  BIGINT NOT NULL,
    PRIMARY KEY (scope, name)
);
INSERT INTO "variables" VALUES('acme','V','kept',1798220371161);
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
INSERT INTO "workflows" VALUES(1,1,'.github/workflows/ci.yml','.github/workflows/ci.yml',1,0,0,2,1798220371143,1798220371143);
CREATE INDEX artifacts_by_repository ON artifacts (repository, run_number);
CREATE INDEX artifacts_by_job ON artifacts (job_key);
CREATE INDEX artifacts_by_expiry ON artifacts (expires_at);
CREATE UNIQUE INDEX caches_by_key ON caches (repository, scope, version, key) WHERE complete = 1;
CREATE INDEX caches_by_use ON caches (repository, used_at);
CREATE INDEX caches_in_progress ON caches (job_key) WHERE complete = 0;
CREATE UNIQUE INDEX tokens_by_name ON tokens (lower(name)) WHERE revoked_at IS NULL;
CREATE INDEX audit_by_time ON audit (created_at);
CREATE INDEX schedules_by_time ON schedules (due_at);
CREATE INDEX runs_by_repository ON runs (repository_id, id);
CREATE INDEX runs_by_workflow ON runs (workflow_id, id);
CREATE UNIQUE INDEX runs_by_number ON runs (workflow_id, number);
CREATE INDEX runs_by_ref ON runs (ref, id);
CREATE INDEX runs_by_commit ON runs (commit_id);
CREATE INDEX runs_by_status ON runs (status, updated_at);
CREATE INDEX plans_by_bundle ON plans (bundle);
CREATE INDEX group_members_by_group ON group_members (repository_id, name_key, id);
CREATE INDEX group_members_by_run ON group_members (run_id, leg);
CREATE INDEX group_members_by_deadline ON group_members (deadline) WHERE deadline IS NOT NULL;
CREATE INDEX jobs_in_queue ON jobs (demand, id) WHERE status = 'queued';
CREATE INDEX jobs_by_cause ON jobs (fault_cause, run_id) WHERE fault_cause <> '';
CREATE INDEX jobs_in_review ON jobs (run_id) WHERE status = 'waiting';
CREATE INDEX jobs_by_deadline ON jobs (deadline) WHERE deadline IS NOT NULL;
CREATE INDEX leases_by_job ON leases (job_id);
CREATE INDEX leases_by_time ON leases (started_at);
CREATE UNIQUE INDEX one_live_lease ON leases (job_id) WHERE ended_at IS NULL;
CREATE INDEX leases_by_runner ON leases (runner_id) WHERE ended_at IS NULL;
CREATE INDEX leases_by_repository ON leases (repository_id) WHERE ended_at IS NULL;
CREATE INDEX leases_by_expiry ON leases (expires_at) WHERE ended_at IS NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('goose_db_version',3);
COMMIT;
