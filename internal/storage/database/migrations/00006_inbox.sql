-- +goose Up
-- The inbox takes every event, and a repository is known by its forge's id for it.

ALTER TABLE deliveries ADD COLUMN source TEXT NOT NULL DEFAULT 'forge';
ALTER TABLE deliveries ADD COLUMN state TEXT NOT NULL DEFAULT ''; -- or 'set aside' or 'dropped'
ALTER TABLE deliveries ADD COLUMN begun_at BIGINT; -- NULL unless a try has begun and not ended
ALTER TABLE deliveries ADD COLUMN crashes INTEGER NOT NULL DEFAULT 0; -- tries in a row that never ended
CREATE INDEX deliveries_in_order ON deliveries (repository_id, source, id) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_set_aside ON deliveries (repository_id) WHERE state = 'set aside';

-- The id in forge_facts. It is 0 until the repository is next stored.
ALTER TABLE repositories ADD COLUMN id_at_forge BIGINT NOT NULL DEFAULT 0;

-- The name of a ref that is too long for the primary key, which then holds a shorter form of it.
ALTER TABLE refs ADD COLUMN long_name TEXT;
