-- One part of the large log. Its rows are numbered from :first to :last, out of :rows.
-- The divisors share no factor, so the traits are independent. Those near 100,000 make the rare values.
WITH RECURSIVE numbers (n) AS (SELECT :first UNION ALL SELECT n + 1 FROM numbers WHERE n < :last),
calls AS (
    SELECT n,
        CASE WHEN n % 100003 = 7 THEN 1 WHEN n % 3 = 0 THEN 0 ELSE 2 + n * 7919 % (:customers - 2) END AS caller,
        CASE WHEN n % 100019 = 13 THEN 'DELETE' WHEN n % 11 = 0 THEN 'POST' ELSE 'GET' END AS method,
        CASE WHEN n % 100043 = 17 THEN 504 WHEN n % 211 = 1 THEN 500 WHEN n % 53 = 1 THEN 404 ELSE 200 END AS status
    FROM numbers
)
INSERT INTO usage (
    seq, tail, chunk, customer_id, key_id, plan, route, method, path, client_ip, idempotency_key,
    status, outcome, reason, price, charged, forgiven, duration_ms, attempts, labels
)
SELECT
    -- The upper half of a UUIDv7: milliseconds, then a 12-bit counter.
    (:start_ms + n * :span_ms / :rows) << 12,
    random() & 0xffffffff,
    0, customer_id, key_id, 'default',
    CASE method WHEN 'GET' THEN 'read-device' WHEN 'POST' THEN 'command' ELSE 'remove-device' END,
    method,
    '/devices/' || (n % 9973) || iif(method = 'POST', '/commands', ''),
    '192.0.2.' || (caller % 250),
    iif(n % 55 = 0, 'order-' || n, NULL),
    status,
    CASE status WHEN 504 THEN 'timeout' WHEN 500 THEN 'upstream_error' ELSE 'served' END,
    CASE status WHEN 504 THEN 'upstream_timeout' WHEN 500 THEN 'server_error' END,
    1, status < 500, 0,
    CASE WHEN status = 504 THEN 30000 WHEN n % 503 = 1 THEN 100 + n % 887 WHEN n % 23 = 1 THEN 10 + n % 89
        ELSE 1 + n % 7 END,
    1,
    json_object('user', 'u' || caller || '-' || (n % 5))
FROM calls CROSS JOIN callers USING (caller)
