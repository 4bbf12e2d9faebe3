-- A hold's credits are what it holds of the balance, and on_cap what it holds of its key's cap.
ALTER TABLE holds ADD COLUMN on_cap BIGINT NOT NULL DEFAULT 0;

-- A hash of the node's routes and plans.
ALTER TABLE nodes ADD COLUMN config_hash TEXT;

-- The charges that a node has not answered for, each by the seq of its call. number counts the node's writes.
CREATE TABLE last_commits (node BIGINT PRIMARY KEY, number BIGINT NOT NULL, calls BIGINT[] NOT NULL);

-- An ordinary call is in neither index.
CREATE INDEX usage_labelled ON usage (seq) WHERE labels IS NOT NULL;
CREATE INDEX usage_by_reason ON usage (reason, seq) WHERE reason IS NOT NULL;

-- The table as it is becomes the first partition, which ends an hour from now. No row is moved.
DO $$
DECLARE
    hour CONSTANT BIGINT := 3600000::BIGINT * 4096;
    now_seq CONSTANT BIGINT := floor(extract(epoch FROM now()) * 1000)::BIGINT * 4096;
    end_seq CONSTANT BIGINT := greatest(now_seq, (SELECT max(seq) FROM usage)) + hour;
    first_partition CONSTANT TEXT := 'usage_until_' || end_seq;
    granted RECORD;
BEGIN
    EXECUTE format('ALTER TABLE usage RENAME TO %I', first_partition);
    EXECUTE format('CREATE TABLE usage (LIKE %I INCLUDING ALL) PARTITION BY RANGE (seq)', first_partition);
    EXECUTE format('ALTER TABLE usage ATTACH PARTITION %I FOR VALUES FROM (MINVALUE) TO (%s)', first_partition, end_seq);
    FOR granted IN SELECT (aclexplode(relacl)).* FROM pg_class WHERE oid = first_partition::regclass LOOP
        EXECUTE format(
            'GRANT %s ON usage TO %s', granted.privilege_type,
            CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE granted.grantee::regrole::text END
        );
    END LOOP;
END $$;
CREATE TABLE usage_other PARTITION OF usage DEFAULT;
