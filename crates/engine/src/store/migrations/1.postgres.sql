-- (seq, tail) is the row's UUIDv7.
CREATE TABLE usage (
    seq BIGINT NOT NULL,
    tail BIGINT NOT NULL,
    chunk BIGINT,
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
    attempts BIGINT NOT NULL,
    PRIMARY KEY (seq, tail)
);
CREATE INDEX usage_by_customer ON usage (customer_id, seq);
CREATE INDEX usage_by_route ON usage (route, seq);

-- An ordinary call is in none of these.
CREATE INDEX usage_by_method ON usage (method, seq) WHERE method <> 'GET';
CREATE INDEX usage_by_status ON usage (status, seq) WHERE status <> 200;
CREATE INDEX usage_by_outcome ON usage (outcome, seq) WHERE outcome <> 'served';
CREATE INDEX usage_by_idempotency_key ON usage (idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX usage_by_duration ON usage (duration_ms) WHERE duration_ms >= 100;

-- Room on the page lets the constant updates of these rows skip their indexes.
ALTER TABLE accounts SET (fillfactor = 50);
ALTER TABLE grants SET (fillfactor = 70);
ALTER TABLE usage_daily SET (fillfactor = 70);

-- (seq, tail) is the id of the call in flight.
CREATE TABLE holds (
    seq BIGINT NOT NULL,
    tail BIGINT NOT NULL,
    customer_id BIGINT NOT NULL,
    cap_id BIGINT,
    credits BIGINT NOT NULL,
    PRIMARY KEY (seq, tail)
);
CREATE INDEX holds_by_customer ON holds (customer_id);

CREATE TABLE nodes (id BIGINT PRIMARY KEY, lease_end BIGINT NOT NULL);
