-- Lets an account load without its revoked keys and their caps.
CREATE INDEX keys_live ON keys (customer_id, cap_id) WHERE revoked_at IS NULL;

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

-- A JSON object of text. An ordinary call is in neither index.
ALTER TABLE usage ADD COLUMN labels TEXT;
CREATE INDEX usage_labelled ON usage (seq) WHERE labels IS NOT NULL;
CREATE INDEX usage_by_reason ON usage (reason, seq) WHERE reason IS NOT NULL;
