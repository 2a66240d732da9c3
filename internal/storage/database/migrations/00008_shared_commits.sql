-- +goose Up
-- The commits that a server has put in the blobs, for the other servers. Each is a pack of git, which leaves out
-- what the packs at lower positions of the same generation hold.

CREATE TABLE shared_commits (
    repository_id  BIGINT NOT NULL REFERENCES repositories ON DELETE CASCADE,
    generation     BIGINT NOT NULL,
    position       BIGINT NOT NULL,
    commit_id      TEXT NOT NULL,
    blob_key       TEXT NOT NULL,
    PRIMARY KEY (repository_id, generation, position)
);
CREATE INDEX shared_commits_by_commit ON shared_commits (repository_id, commit_id);
