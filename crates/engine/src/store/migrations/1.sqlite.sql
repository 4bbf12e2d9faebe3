-- (seq, tail) is the row's UUIDv7. seq is the rowid, so one B-tree serves id, time, cursor and retention.
CREATE TABLE usage (
    seq INTEGER PRIMARY KEY,
    tail BIGINT NOT NULL,
    chunk BIGINT NOT NULL,
    customer_id BIGINT NOT NULL,
    key_id BIGINT NOT NULL,
    plan TEXT NOT NULL,
    route TEXT NOT NULL,
    method TEXT NOT NULL,
    path TEXT NOT NULL,
    query TEXT,
    client_ip TEXT NOT NULL,
    idempotency_key TEXT,
    status BIGINT NOT NULL,
    outcome TEXT NOT NULL,
    reason TEXT,
    units TEXT,
    price BIGINT NOT NULL,
    charged BIGINT NOT NULL,
    forgiven BIGINT NOT NULL,
    refunded_at BIGINT,
    duration_ms BIGINT NOT NULL,
    attempts BIGINT NOT NULL
);

-- A chunk is a run of seq. Leading with it keeps an index's inserts within a few pages.
CREATE TABLE usage_chunks (chunk INTEGER PRIMARY KEY, first_seq BIGINT NOT NULL, size BIGINT NOT NULL);
INSERT INTO usage_chunks VALUES (0, 0, 0);
CREATE INDEX usage_by_customer ON usage (chunk, customer_id, key_id);
CREATE INDEX usage_by_route ON usage (chunk, route);

-- An ordinary call is in none of these.
CREATE INDEX usage_by_method ON usage (method) WHERE method <> 'GET';
CREATE INDEX usage_by_status ON usage (status) WHERE status <> 200;
CREATE INDEX usage_by_outcome ON usage (outcome) WHERE outcome <> 'served';
CREATE INDEX usage_by_idempotency_key ON usage (idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX usage_by_duration ON usage (chunk, duration_ms) WHERE duration_ms >= 10;
