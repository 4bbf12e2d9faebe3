-- Lets an account load without its revoked keys and their caps.
CREATE INDEX keys_live ON keys (customer_id, cap_id) WHERE revoked_at IS NULL;

-- Random at every change. With the version, it tells a node whether its copy of the account is current.
ALTER TABLE accounts ADD COLUMN stamp BIGINT NOT NULL DEFAULT 0;

-- An account counts every byte of response that it has ever stored, and a claim notes that count from before its
-- own response. So one comparison finds the responses that are not among a customer's newest so many bytes.
ALTER TABLE accounts ADD COLUMN response_bytes BIGINT NOT NULL DEFAULT 0;
ALTER TABLE claims ADD COLUMN response_start BIGINT;
CREATE INDEX claims_by_response ON claims (customer_id, response_start) WHERE response_start IS NOT NULL;

-- It stops at 2^53 - 1. The rows are added up in two parts, so that no sum overflows.
ALTER TABLE usage_daily ADD COLUMN forgiven BIGINT NOT NULL DEFAULT 0;
UPDATE usage_daily SET forgiven = CASE WHEN high >= 8589934592 THEN 9007199254740991 ELSE high * 1048576 + low END
FROM (
    SELECT seq / 4096 / 86400000 AS row_day, customer_id AS owner, route AS row_route,
        sum(forgiven / 1048576) AS high, sum(forgiven % 1048576) AS low
    FROM usage WHERE forgiven > 0 GROUP BY 1, 2, 3
) AS sums
WHERE day = row_day AND customer_id = owner AND route = row_route;

-- The customer's own prices, as a JSON object by route name.
ALTER TABLE customers ADD COLUMN prices TEXT;

-- The key that a line of rotations began with. Null for that key itself. A cap has the id of its first key.
ALTER TABLE keys ADD COLUMN first_id BIGINT;
UPDATE keys SET first_id = cap_id WHERE cap_id <> id;

-- spent belongs to the period that ends at renews_at. A lifted cap limits nothing.
ALTER TABLE key_caps ADD COLUMN every TEXT;
ALTER TABLE key_caps ADD COLUMN renews_at BIGINT;
ALTER TABLE key_caps ADD COLUMN is_lifted BIGINT NOT NULL DEFAULT 0;

-- The charges that the operator makes, each with enough to give its usage row again after retention.
CREATE TABLE charges (
    customer_id BIGINT NOT NULL REFERENCES customers (id),
    reference TEXT NOT NULL,
    seq BIGINT NOT NULL,
    tail BIGINT NOT NULL,
    plan TEXT NOT NULL,
    route TEXT NOT NULL,
    reason TEXT,
    price BIGINT NOT NULL,
    charged BIGINT NOT NULL,
    CONSTRAINT charges_customer_id_reference_key PRIMARY KEY (customer_id, reference)
) /* clustered */;

-- A JSON object of text.
ALTER TABLE usage ADD COLUMN labels TEXT;

-- Money is in the smallest unit of meta.currency. From here on a day is one of the books' calendar, which lists
-- each time zone with the moment from which it applies.
ALTER TABLE meta ADD COLUMN currency TEXT;
ALTER TABLE meta ADD COLUMN calendar TEXT NOT NULL DEFAULT '[]';

ALTER TABLE accounts ADD COLUMN credit_limit BIGINT NOT NULL DEFAULT 0;
ALTER TABLE accounts ADD COLUMN owed BIGINT NOT NULL DEFAULT 0;

-- amount is what was paid for the grant. taken_back is the sum of its credits in takebacks.
ALTER TABLE grants ADD COLUMN amount BIGINT;
ALTER TABLE grants ADD COLUMN unearned BIGINT NOT NULL DEFAULT 0;
ALTER TABLE grants ADD COLUMN expired_amount BIGINT NOT NULL DEFAULT 0;
ALTER TABLE grants ADD COLUMN taken_back BIGINT NOT NULL DEFAULT 0;

-- What the refunds and disputes of payments have taken from grants. grant_number is kept for whoever checks the books.
CREATE TABLE takebacks (
    customer_id BIGINT NOT NULL REFERENCES customers (id),
    grant_number BIGINT NOT NULL,
    credits BIGINT NOT NULL,
    returned BIGINT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX takebacks_by_customer ON takebacks (customer_id);

CREATE TABLE repayments (
    customer_id BIGINT NOT NULL REFERENCES customers (id),
    kind TEXT NOT NULL,
    reference TEXT NOT NULL,
    credits BIGINT NOT NULL,
    amount BIGINT,
    created_at BIGINT NOT NULL,
    CONSTRAINT repayments_customer_id_kind_reference_key PRIMARY KEY (customer_id, kind, reference)
) /* clustered */;

-- Null stands for a cost of 0, and for a refund of all that was charged or of nothing.
ALTER TABLE usage ADD COLUMN cost BIGINT;
ALTER TABLE usage ADD COLUMN refunded BIGINT;

-- Each counts on the day that it was booked. cost stops at 2^53 - 1.
ALTER TABLE usage_daily ADD COLUMN borrowed BIGINT NOT NULL DEFAULT 0;
ALTER TABLE usage_daily ADD COLUMN earned BIGINT NOT NULL DEFAULT 0;
ALTER TABLE usage_daily ADD COLUMN cost BIGINT NOT NULL DEFAULT 0;
ALTER TABLE usage_daily ADD COLUMN refunded BIGINT NOT NULL DEFAULT 0;
INSERT INTO usage_daily (day, customer_id, route, calls, errors, duration_ms, charged, refunded)
SELECT refunded_at / 86400000, customer_id, route, 0, 0, 0, 0, sum(charged)
FROM usage WHERE refunded_at IS NOT NULL GROUP BY 1, 2, 3
ON CONFLICT (day, customer_id, route) DO UPDATE SET refunded = excluded.refunded;

-- A refund of many calls first marks their rows, from next_seq to end_seq, and adds them to its customers' shares.
-- Then it gives each share back.
CREATE TABLE bulk_refunds (
    reference TEXT PRIMARY KEY,
    filter TEXT NOT NULL,
    reason TEXT,
    next_seq BIGINT NOT NULL,
    end_seq BIGINT NOT NULL,
    is_finished BIGINT NOT NULL,
    created_at BIGINT NOT NULL
) /* clustered */;

CREATE TABLE bulk_refund_shares (
    reference TEXT NOT NULL REFERENCES bulk_refunds (reference),
    customer_id BIGINT NOT NULL REFERENCES customers (id),
    calls BIGINT NOT NULL,
    credits BIGINT NOT NULL,
    is_given BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (reference, customer_id)
) /* clustered */;

-- The plan that the customer returns to. Null unless a subscription sets the plan.
ALTER TABLE customers ADD COLUMN base_plan TEXT;
CREATE INDEX customers_by_base_plan ON customers (base_plan) WHERE base_plan IS NOT NULL;

-- An invoice has its own id in session_id. worth is what the seller got, in ISO 4217's smallest unit, and booked is
-- the same once it is in the books. purchase is the ledger's Purchase as JSON. Earlier payments have no livemode.
ALTER TABLE payments ADD COLUMN kind TEXT NOT NULL DEFAULT 'checkout';
ALTER TABLE payments ADD COLUMN livemode BIGINT;
ALTER TABLE payments ADD COLUMN subscription_id TEXT;
ALTER TABLE payments ADD COLUMN period_end BIGINT;
ALTER TABLE payments ADD COLUMN worth BIGINT;
ALTER TABLE payments ADD COLUMN worth_currency TEXT;
ALTER TABLE payments ADD COLUMN booked BIGINT;
ALTER TABLE payments ADD COLUMN reversed BIGINT NOT NULL DEFAULT 0;
ALTER TABLE payments ADD COLUMN purchase TEXT;
ALTER TABLE payments ADD COLUMN attention TEXT;
CREATE INDEX payments_by_subscription ON payments (subscription_id) WHERE subscription_id IS NOT NULL;
CREATE INDEX payments_needing_attention ON payments (id) WHERE status = 'unmatched' OR attention IS NOT NULL;

-- A payment intent belongs to a payment's session_id. A charge belongs to that too, or to its intent.
CREATE TABLE payment_sources (
    id TEXT PRIMARY KEY,
    owner_id TEXT NOT NULL
) /* clustered */;
CREATE INDEX payment_sources_by_owner ON payment_sources (owner_id);
INSERT INTO payment_sources (id, owner_id)
SELECT payment_intent_id, min(session_id) FROM payments WHERE payment_intent_id IS NOT NULL GROUP BY 1;

-- Refunds, disputes, and the refunded totals of charges. The payment may not be known yet.
CREATE TABLE reversals (
    id TEXT PRIMARY KEY,
    source_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    stage TEXT NOT NULL,
    amount BIGINT NOT NULL,
    currency TEXT
) /* clustered */;
CREATE INDEX reversals_by_source ON reversals (source_id);

-- plan, credits and started_at are null until the Checkout Session comes. status_at is the time of an event.
CREATE TABLE subscriptions (
    id TEXT PRIMARY KEY,
    customer_id BIGINT REFERENCES customers (id),
    plan TEXT,
    credits BIGINT,
    started_at BIGINT,
    status TEXT NOT NULL,
    status_at BIGINT NOT NULL
) /* clustered */;
CREATE INDEX subscriptions_by_customer ON subscriptions (customer_id);

-- A removed operator's row goes. The audit log keeps the name.
CREATE TABLE operators (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL,
    name_folded TEXT NOT NULL,
    role TEXT NOT NULL,
    hash BYTEA NOT NULL,
    CONSTRAINT operators_name_folded_key UNIQUE (name_folded),
    CONSTRAINT operators_hash_key UNIQUE (hash)
) /* clustered */;

-- Root has no row in operators, and a null operator_id here.
CREATE TABLE console_sessions (
    hash BYTEA PRIMARY KEY,
    operator_id BIGINT REFERENCES operators (id) ON DELETE CASCADE,
    expires_at BIGINT NOT NULL
) /* clustered */;

-- The id holds the time. details is a JSON object.
CREATE TABLE audit (
    id BIGINT PRIMARY KEY,
    actor_kind TEXT NOT NULL,
    actor_id TEXT NOT NULL,
    actor_name TEXT,
    action TEXT NOT NULL,
    customer_id BIGINT,
    details TEXT NOT NULL
);
CREATE INDEX audit_by_customer ON audit (customer_id, id);
CREATE INDEX audit_by_actor ON audit (actor_id, id);
CREATE INDEX audit_by_actor_name ON audit (actor_name, id);
CREATE INDEX audit_by_action ON audit (action, id);

-- mailbox is the same for every spelling of an address. accepted_at is null while the user is only invited.
CREATE TABLE users (
    id BIGINT PRIMARY KEY,
    customer_id BIGINT NOT NULL REFERENCES customers (id),
    email TEXT NOT NULL,
    email_folded TEXT NOT NULL,
    mailbox TEXT NOT NULL,
    role TEXT NOT NULL,
    language TEXT,
    accepted_at BIGINT,
    CONSTRAINT users_customer_id_email_folded_key UNIQUE (customer_id, email_folded)
) /* clustered */;
CREATE INDEX users_by_mailbox ON users (mailbox);

ALTER TABLE sign_ins ADD COLUMN user_id BIGINT;

-- made_by is a user, who may have been removed since. replaced_by is the key that this one was rotated to.
ALTER TABLE keys ADD COLUMN can_manage BIGINT NOT NULL DEFAULT 1;
ALTER TABLE keys ADD COLUMN made_by BIGINT;
ALTER TABLE keys ADD COLUMN replaced_by BIGINT;

-- Sign-ups that wait for their confirmation. hash is null until the link is mailed.
CREATE TABLE signups (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL,
    email TEXT NOT NULL,
    mailbox TEXT NOT NULL,
    language TEXT NOT NULL,
    hash BYTEA,
    expires_at BIGINT NOT NULL,
    CONSTRAINT signups_hash_key UNIQUE (hash)
) /* clustered */;

-- The hash of each mailbox that has signed up, with the last customer that it made. Erasure leaves it.
CREATE TABLE trials (
    mailbox_hash BYTEA PRIMARY KEY,
    customer_id BIGINT NOT NULL
) /* clustered */;

-- Limits on sign-ups and mail, which all nodes share. subject is a hash of what is counted.
CREATE TABLE counters (
    subject BYTEA PRIMARY KEY,
    uses BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
) /* clustered */;
CREATE INDEX counters_expiring ON counters (expires_at);

-- An erased customer has its id for a name, and an empty plan. is_erasing is set until its rows are cleared too.
ALTER TABLE customers ADD COLUMN erased_at BIGINT;
ALTER TABLE customers ADD COLUMN is_erasing BIGINT NOT NULL DEFAULT 0;
CREATE INDEX customers_erased ON customers (is_erasing, id) WHERE erased_at IS NOT NULL;

-- When an operator took back what was left of a grant, and why.
ALTER TABLE grants ADD COLUMN withdrawn_at BIGINT;
ALTER TABLE grants ADD COLUMN withdrawal_reason TEXT;

-- The forms that were sent lately. reply is encrypted with a key that only the browser has, and is null while the
-- form is being acted on.
CREATE TABLE submissions (
    id BYTEA PRIMARY KEY,
    sender TEXT NOT NULL,
    reply BYTEA,
    expires_at BIGINT NOT NULL
);
CREATE INDEX submissions_by_sender ON submissions (sender, expires_at);

CREATE INDEX keys_by_prefix ON keys (prefix) WHERE prefix IS NOT NULL;
CREATE INDEX outbox_failing ON outbox (destination) WHERE last_error IS NOT NULL;

ALTER TABLE usage ADD COLUMN trace_id TEXT;
