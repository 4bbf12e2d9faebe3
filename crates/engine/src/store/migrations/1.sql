-- Times are milliseconds since 1970, and days are UTC days since 1970.
-- A unique constraint is named table_columns_key, which is how SQLite's errors are matched to it.

CREATE TABLE meta (
    schema_version BIGINT NOT NULL,
    -- Ties a journal to this database.
    identity BYTEA NOT NULL,
    journal_position BIGINT NOT NULL DEFAULT 0,
    -- Set from a gateway's start to its clean stop.
    journal_in_use BIGINT NOT NULL DEFAULT 0,
    -- Where the events in the journal go, as a JSON list.
    webhooks TEXT NOT NULL DEFAULT '[]',
    -- A time that the books have reached, even if no row says so.
    time_reached BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE customers (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL,
    email TEXT,
    external_id TEXT,
    plan TEXT NOT NULL,
    invite_code TEXT,
    status TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    email_folded TEXT,
    search_text TEXT NOT NULL,
    CONSTRAINT customers_invite_code_key UNIQUE (invite_code),
    CONSTRAINT customers_email_folded_key UNIQUE (email_folded),
    CONSTRAINT customers_external_id_key UNIQUE (external_id)
) /* clustered */;
CREATE INDEX customers_by_plan ON customers (plan, id);

CREATE TABLE accounts (
    customer_id BIGINT PRIMARY KEY REFERENCES customers (id),
    version BIGINT NOT NULL DEFAULT 0,
    balance BIGINT NOT NULL DEFAULT 0,
    grants_made BIGINT NOT NULL DEFAULT 0,
    day_renewal BIGINT NOT NULL DEFAULT 0,
    month_renewal BIGINT NOT NULL DEFAULT 0
) /* clustered */;

CREATE TABLE grants (
    customer_id BIGINT NOT NULL REFERENCES customers (id),
    number BIGINT NOT NULL,
    kind TEXT NOT NULL,
    credits BIGINT NOT NULL,
    remaining BIGINT NOT NULL,
    reason TEXT,
    reference TEXT,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    expired BIGINT NOT NULL DEFAULT 0,
    expired_at BIGINT,
    -- Stands for remaining > 0 in indexes, which would otherwise change with every charge.
    is_open BIGINT NOT NULL DEFAULT 1,
    PRIMARY KEY (customer_id, number),
    CONSTRAINT grants_customer_id_kind_reference_key UNIQUE (customer_id, kind, reference)
) /* clustered */;
CREATE INDEX grants_by_time ON grants (created_at, customer_id, number);
CREATE INDEX grants_open ON grants (customer_id) WHERE is_open = 1;
CREATE INDEX grants_expiring ON grants (expires_at) WHERE is_open = 1 AND expires_at IS NOT NULL;

-- A key and the keys that it is rotated to share one.
CREATE TABLE key_caps (
    id BIGINT PRIMARY KEY,
    customer_id BIGINT NOT NULL REFERENCES customers (id),
    cap BIGINT NOT NULL,
    spent BIGINT NOT NULL DEFAULT 0
) /* clustered */;
CREATE INDEX key_caps_by_customer ON key_caps (customer_id);

CREATE TABLE keys (
    id BIGINT PRIMARY KEY,
    customer_id BIGINT NOT NULL REFERENCES customers (id),
    hash BYTEA NOT NULL,
    prefix TEXT,
    name TEXT,
    created_at BIGINT NOT NULL,
    routes TEXT,
    cap_id BIGINT REFERENCES key_caps (id),
    expires_at BIGINT,
    revoked_at BIGINT,
    CONSTRAINT keys_hash_key UNIQUE (hash)
) /* clustered */;
CREATE INDEX keys_by_customer ON keys (customer_id, id);

-- Part of the books. A call counts on the day it arrived, and its charge on the day it was made.
CREATE TABLE usage_daily (
    day BIGINT NOT NULL,
    customer_id BIGINT NOT NULL,
    route TEXT NOT NULL,
    calls BIGINT NOT NULL,
    errors BIGINT NOT NULL,
    duration_ms BIGINT NOT NULL,
    charged BIGINT NOT NULL,
    PRIMARY KEY (day, customer_id, route)
) /* clustered */;
CREATE INDEX usage_daily_by_customer ON usage_daily (customer_id, day);

-- What was charged on the usage rows that retention has deleted.
CREATE TABLE usage_deleted (customer_id BIGINT PRIMARY KEY, charged BIGINT NOT NULL) /* clustered */;

-- name is the customer's id and its idempotency key.
CREATE TABLE claims (
    name TEXT NOT NULL,
    customer_id BIGINT NOT NULL,
    fingerprint BYTEA NOT NULL,
    has_effect BIGINT NOT NULL,
    is_metered BIGINT NOT NULL,
    undos BIGINT NOT NULL,
    state TEXT NOT NULL,
    call_seq BIGINT,
    call_tail BIGINT,
    running TEXT,
    node BIGINT,
    unknown_since BIGINT NOT NULL,
    due_at BIGINT,
    failures BIGINT NOT NULL,
    expires_at BIGINT,
    response BYTEA,
    CONSTRAINT claims_name_key UNIQUE (name)
);
CREATE INDEX claims_running ON claims (node) WHERE state = 'running';
CREATE INDEX claims_due ON claims (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX claims_expiring ON claims (expires_at) WHERE expires_at IS NOT NULL;

-- A row goes once it is delivered. One with no due_at has failed for good.
CREATE TABLE outbox (
    id BIGSERIAL PRIMARY KEY,
    destination TEXT NOT NULL,
    message_id TEXT NOT NULL,
    topic TEXT NOT NULL,
    body TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    due_at BIGINT,
    leased_until BIGINT NOT NULL DEFAULT 0,
    failures BIGINT NOT NULL DEFAULT 0,
    last_error TEXT
);
CREATE INDEX outbox_due ON outbox (destination, due_at, id);
CREATE INDEX outbox_by_customer ON outbox (destination, message_id) WHERE destination = 'search-index';

CREATE TABLE payments (
    id BIGINT PRIMARY KEY,
    session_id TEXT NOT NULL,
    client_reference_id TEXT,
    payment_link_id TEXT,
    payment_intent_id TEXT,
    email TEXT,
    amount BIGINT,
    currency TEXT,
    credits BIGINT,
    status TEXT NOT NULL,
    reason TEXT,
    created_at BIGINT NOT NULL,
    customer_id BIGINT REFERENCES customers (id),
    grant_number BIGINT,
    CONSTRAINT payments_session_id_key UNIQUE (session_id)
) /* clustered */;
CREATE INDEX payments_by_customer ON payments (customer_id, id);
CREATE INDEX payments_by_status ON payments (status, id);

-- One-time links to the portal, and the sign-ins that links and keys lead to.
CREATE TABLE sign_ins (
    hash BYTEA PRIMARY KEY,
    customer_id BIGINT NOT NULL REFERENCES customers (id),
    key_id BIGINT,
    is_link BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
) /* clustered */;
CREATE INDEX sign_ins_by_customer ON sign_ins (customer_id);
