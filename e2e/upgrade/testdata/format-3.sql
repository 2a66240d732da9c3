-- A server of format 3, with a run that has passed and one that is queued. Its key is 63 zeros and a 3.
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
INSERT INTO "audit" VALUES(1,1798538837337,'admin','repository.add','/repos/acme/models','127.0.0.1',1);
INSERT INTO "audit" VALUES(2,1798538837364,'admin','token.create','/tokens/r (runner)','127.0.0.1',1);
INSERT INTO "audit" VALUES(3,1798538837401,'admin','workflow.dispatch','/repos/acme/models/actions/workflows/ci.yml/dispatches (run 1)','127.0.0.1',1);
INSERT INTO "audit" VALUES(4,1798538837802,'admin','workflow.dispatch','/repos/acme/models/actions/workflows/ci.yml/dispatches (run 2)','127.0.0.1',1);
CREATE TABLE bundles (digest TEXT PRIMARY KEY, bundle TEXT NOT NULL);
INSERT INTO "bundles" VALUES('aa6c418160fba3830aebaa9dc13ebdee12e794109ff813b6943f9a74db4f465e','{"path":".github/workflows/ci.yml","files":{".github/workflows/ci.yml":{"text":"\non: [workflow_dispatch, push, pull_request]\njobs: {test: {runs-on: x, steps: [uses: actions/checkout@v5, run: ''echo \"numpy==$(cat version)\"; test $(cat version) != 9'']}}"}}}');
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
CREATE TABLE counters (name TEXT PRIMARY KEY, value BIGINT NOT NULL);
INSERT INTO "counters" VALUES('tokens',2);
INSERT INTO "counters" VALUES('repositories',1);
INSERT INTO "counters" VALUES('workflows',1);
INSERT INTO "counters" VALUES('audit',4);
INSERT INTO "counters" VALUES('runs',2);
INSERT INTO "counters" VALUES('jobs',2);
INSERT INTO "counters" VALUES('runners',1);
INSERT INTO "counters" VALUES('leases',1);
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
CREATE TABLE goose_db_version (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO "goose_db_version" VALUES(1,0,1,'2026-12-29 10:07:17');
INSERT INTO "goose_db_version" VALUES(2,1,1,'2026-12-29 10:07:17');
INSERT INTO "goose_db_version" VALUES(3,2,1,'2026-12-29 10:07:17');
INSERT INTO "goose_db_version" VALUES(4,3,1,'2026-12-29 10:07:17');
CREATE TABLE group_members (
    id             BIGINT PRIMARY KEY,
    repository_id  BIGINT NOT NULL,
    name_key       TEXT NOT NULL,
    run_id         BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
    leg            TEXT NOT NULL,
    deadline       BIGINT
);
CREATE TABLE job_tokens (
    id          BIGINT PRIMARY KEY,
    lease_id    BIGINT NOT NULL,
    forge_id    BIGINT NOT NULL REFERENCES forges ON DELETE CASCADE,
    token       TEXT NOT NULL, -- sealed
    expires_at  BIGINT NOT NULL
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
INSERT INTO "jobs" VALUES(1,1,1,'test','00000000',1,'{"id":"test","name":"test","labels":["x"],"runs_on":".github/workflows/ci.yml:3:24","queue_timeout":86400000000000}','{"repository":1,"labels":["x"]}','completed','success','null','',NULL,1798538837398,1798538837398,1798538837509);
INSERT INTO "jobs" VALUES(2,2,1,'test','00000000',2,'{"id":"test","name":"test","labels":["x"],"runs_on":".github/workflows/ci.yml:3:24","queue_timeout":86400000000000}','{"repository":1,"labels":["x"]}','queued','','null','',1798625237799,1798538837799,1798538837799,NULL);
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
INSERT INTO "leases" VALUES(1,1,1,1,1,'one',1,'{"slots":1}','',0,1798538837429,1798538857437,1798538837509,314,'{"memory_total":25273532416,"memory_available":24828899328,"disk_free":65079173120}','',0,'[]','{"conclusion":"success","steps":[{"number":1,"name":"Run actions/checkout@v5","conclusion":"success","outcome":"success","exit_code":0,"started_at":"2026-12-29T10:07:17.440985413Z","completed_at":"2026-12-29T10:07:17.501083589Z"},{"number":2,"name":"Run echo \"numpy==$(cat version)\"; test $(cat version) != 9","conclusion":"success","outcome":"success","exit_code":0,"usage":{"peak_memory":0,"free_disk":65078878208,"cpu_seconds":0.005809},"started_at":"2026-12-29T10:07:17.501103699Z","completed_at":"2026-12-29T10:07:17.507720147Z"}],"started_at":"2026-12-29T10:07:17.437046719Z","completed_at":"2026-12-29T10:07:17.507810612Z"}');
CREATE TABLE log_parts (
    lease_id  BIGINT NOT NULL REFERENCES leases ON DELETE CASCADE,
    start_at  BIGINT NOT NULL,
    end_at    BIGINT NOT NULL,
    lines     BIGINT NOT NULL,
    content   BYTEA,
    PRIMARY KEY (lease_id, end_at)
);
INSERT INTO "log_parts" VALUES(1,0,314,5,X'323032362D31322D32395431303A30373A31372E3433363635345A20302052756E6E65723A206F6E650A323032362D31322D32395431303A30373A31372E3434303938395A20312023235B737465705D52756E20616374696F6E732F636865636B6F75744076350A323032362D31322D32395431303A30373A31372E3530303838325A203120436865636B6564206F757420726566732F68656164732F6D61696E206174206238646366366636613635380A323032362D31322D32395431303A30373A31372E3530313130365A20322023235B737465705D52756E206563686F20226E756D70793D3D24286361742076657273696F6E29223B20746573742024286361742076657273696F6E2920213D20390A323032362D31322D32395431303A30373A31372E3530353533315A2032206E756D70793D3D310A');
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
INSERT INTO "plans" VALUES(1,'aa6c418160fba3830aebaa9dc13ebdee12e794109ff813b6943f9a74db4f465e','','{"version":1,"title":".github/workflows/ci.yml","github":{"actor":"admin","actor_id":"0","api_url":"https://api.github.com","base_ref":"","event_name":"workflow_dispatch","graphql_url":"https://api.github.com/graphql","head_ref":"","ref":"refs/heads/main","ref_name":"main","ref_type":"branch","repository":"acme/models","repositoryUrl":"git://github.com/acme/models.git","repository_id":"1","repository_owner":"acme","repository_owner_id":"0","retention_days":"90","run_attempt":"1","run_id":"1","run_number":"1","secret_source":"Actions","server_url":"https://github.com","sha":"b8dcf6f6a658217a0b81e8d910389c6c52f0bc84","triggering_actor":"admin","workflow":".github/workflows/ci.yml","workflow_ref":"acme/models/.github/workflows/ci.yml@refs/heads/main","workflow_sha":"b8dcf6f6a658217a0b81e8d910389c6c52f0bc84","ref_protected":false,"event":{"repository":{"default_branch":"main","full_name":"acme/models","html_url":"https://github.com/acme/models","name":"models","owner":{"login":"acme"},"fork":false,"id":1,"clone_url":"/srv/origin"},"sender":{"login":"admin","type":"User"},"ref":"refs/heads/main","workflow":".github/workflows/ci.yml","inputs":{}}},"vars":{},"selection":{},"root":{"key":"","name":"","status":"completed","inputs":{},"jobs":[{"id":"test","legs":[{"key":"test","name":"test","status":"completed","labels":["x"],"timeout_minutes":360,"cancel_timeout_minutes":5,"conclusion":"success","announced":true}],"result":"success","fail_fast":true,"max_parallel":1}],"conclusion":"success","announced":true}}');
INSERT INTO "plans" VALUES(2,'aa6c418160fba3830aebaa9dc13ebdee12e794109ff813b6943f9a74db4f465e','','{"version":1,"title":".github/workflows/ci.yml","github":{"actor":"admin","actor_id":"0","api_url":"https://api.github.com","base_ref":"","event_name":"workflow_dispatch","graphql_url":"https://api.github.com/graphql","head_ref":"","ref":"refs/heads/main","ref_name":"main","ref_type":"branch","repository":"acme/models","repositoryUrl":"git://github.com/acme/models.git","repository_id":"1","repository_owner":"acme","repository_owner_id":"0","retention_days":"90","run_attempt":"1","run_id":"2","run_number":"2","secret_source":"Actions","server_url":"https://github.com","sha":"b8dcf6f6a658217a0b81e8d910389c6c52f0bc84","triggering_actor":"admin","workflow":".github/workflows/ci.yml","workflow_ref":"acme/models/.github/workflows/ci.yml@refs/heads/main","workflow_sha":"b8dcf6f6a658217a0b81e8d910389c6c52f0bc84","ref_protected":false,"event":{"repository":{"default_branch":"main","full_name":"acme/models","html_url":"https://github.com/acme/models","name":"models","owner":{"login":"acme"},"fork":false,"id":1,"clone_url":"/srv/origin"},"sender":{"login":"admin","type":"User"},"ref":"refs/heads/main","workflow":".github/workflows/ci.yml","inputs":{}}},"vars":{},"selection":{},"root":{"key":"","name":"","status":"active","inputs":{},"jobs":[{"id":"test","legs":[{"key":"test","name":"test","status":"active","labels":["x"],"timeout_minutes":360,"cancel_timeout_minutes":5}],"fail_fast":true,"max_parallel":1}]}}');
CREATE TABLE refs (
    repository_id  BIGINT NOT NULL REFERENCES repositories ON DELETE CASCADE,
    name           TEXT NOT NULL,
    commit_id      TEXT NOT NULL,
    PRIMARY KEY (repository_id, name)
);
INSERT INTO "refs" VALUES(1,'refs/heads/main','b8dcf6f6a658217a0b81e8d910389c6c52f0bc84');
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
, forge_id BIGINT NOT NULL DEFAULT 0, forge_facts TEXT NOT NULL DEFAULT 'null', forks TEXT NOT NULL DEFAULT 'approve', default_permissions TEXT NOT NULL DEFAULT 'read');
INSERT INTO "repositories" VALUES(1,'acme/models','acme/models','/srv/origin','','main',0,0,0,'nothing','',1,1798538837288,0,'null','approve','read');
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
INSERT INTO "runners" VALUES(1,'one','d087e34134bbb0b29d7831c25c26dfe914406335e71e6fe0dee9d77afc446040',2,'devel','{"os":"Linux","labels":["linux","self-hosted","x","x64"],"group":"default","slots":1,"memory":25273532416}',0,0,1,'','','null','',NULL,'{"memory_total":25273532416,"memory_available":24827273216,"disk_free":65079013376}',1798538837766,NULL);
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
, pull TEXT NOT NULL DEFAULT 'null', untrusted BOOLEAN NOT NULL DEFAULT FALSE, unapproved BOOLEAN NOT NULL DEFAULT FALSE, approved_by TEXT NOT NULL DEFAULT '', branch TEXT NOT NULL DEFAULT '');
INSERT INTO "runs" VALUES(1,1,1,1,'.github/workflows/ci.yml','.github/workflows/ci.yml','workflow_dispatch','refs/heads/main','b8dcf6f6a658217a0b81e8d910389c6c52f0bc84','{"id":"b8dcf6f6a658217a0b81e8d910389c6c52f0bc84","tree":"0f7493a8e7acbc7ac4c86cb6c4c95014c77b814d","parent":"","author_name":"ada","author_email":"ada@localhost","time":"2026-01-01T00:00:00+00:00","message":"first"}','admin',0,1798538837398,1,'.github/workflows/ci.yml','admin','completed','success','',0,1,'5276KFA6QTFU2EBF4OQMVABVNP','null',1798538837398,1798538837509,'null',0,0,'','main');
INSERT INTO "runs" VALUES(2,1,1,2,'.github/workflows/ci.yml','.github/workflows/ci.yml','workflow_dispatch','refs/heads/main','b8dcf6f6a658217a0b81e8d910389c6c52f0bc84','{"id":"b8dcf6f6a658217a0b81e8d910389c6c52f0bc84","tree":"0f7493a8e7acbc7ac4c86cb6c4c95014c77b814d","parent":"","author_name":"ada","author_email":"ada@localhost","time":"2026-01-01T00:00:00+00:00","message":"first"}','admin',0,1798538837799,1,'.github/workflows/ci.yml','admin','queued','','',0,0,'5Y6C7EXEIGDRCIKZ2SFLK5O4IP','null',1798538837799,1798538837799,'null',0,0,'','main');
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
CREATE TABLE sessions (
    digest      TEXT PRIMARY KEY,
    token_id    BIGINT NOT NULL, -- or 0
    name        TEXT NOT NULL,
    role        TEXT NOT NULL,
    expires_at  BIGINT NOT NULL
);
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "settings" VALUES('installation','folder-QNQH5TR3NLY4SOU6HZAKYVNXBH');
INSERT INTO "settings" VALUES('key_check','22cd0c6b09c769d7548f396f14d5387320c79f78396620111295c5645fc93ed0');
INSERT INTO "settings" VALUES('admin_token','written');
CREATE TABLE signing_keys (
    id          TEXT PRIMARY KEY,
    key         TEXT NOT NULL, -- sealed
    signs_from  BIGINT NOT NULL
);
CREATE TABLE tokens (
    id          BIGINT PRIMARY KEY,
    name        TEXT NOT NULL,
    role        TEXT NOT NULL,
    digest      TEXT NOT NULL UNIQUE,
    created_at  BIGINT NOT NULL,
    expires_at  BIGINT,
    revoked_at  BIGINT
);
INSERT INTO "tokens" VALUES(1,'admin','admin','f1e30d23c0637c63ca049f969446b1818cb0b7d9afed1def3b89c81cba87a04f',1798538837111,NULL,NULL);
INSERT INTO "tokens" VALUES(2,'r','runner','fdf5e2fbe0cddaa709858c5b9b282663bfa6ec6353c3c9c5bc7a41b89611e0a5',1798538837363,NULL,NULL);
CREATE TABLE variables (
    scope       TEXT NOT NULL,
    name        TEXT NOT NULL,
    value       TEXT NOT NULL,
    updated_at  BIGINT NOT NULL,
    PRIMARY KEY (scope, name)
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
INSERT INTO "workflows" VALUES(1,1,'.github/workflows/ci.yml','.github/workflows/ci.yml',1,0,0,2,1798538837336,1798538837336);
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
CREATE INDEX runs_by_branch ON runs (branch, id);
CREATE INDEX deliveries_by_guid ON deliveries (guid);
CREATE INDEX deliveries_by_digest ON deliveries (digest);
CREATE INDEX deliveries_by_subject ON deliveries (repository_id, subject);
CREATE INDEX deliveries_by_repository ON deliveries (repository_id, id);
CREATE INDEX deliveries_by_age ON deliveries (received_at);
CREATE INDEX deliveries_due ON deliveries (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX checks_due ON checks (forge_id, due_at) WHERE due_at IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('goose_db_version',4);
COMMIT;
