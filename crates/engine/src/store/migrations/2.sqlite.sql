-- Finished usage rows, some thousands to a block. size counts them.
CREATE TABLE usage_blocks (
    last_seq INTEGER PRIMARY KEY,
    first_seq BIGINT NOT NULL,
    size BIGINT NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX usage_blocks_by_span ON usage_blocks (last_seq, first_seq);
CREATE INDEX usage_blocks_by_width ON usage_blocks (last_seq - first_seq);

-- A block's index has nine parts. id is nine times the block's last_seq, plus the number of the part.
CREATE TABLE usage_block_index (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL);

-- The table now has only open rows and those that wait for a block, so a search scans it.
DROP INDEX usage_by_customer;
DROP INDEX usage_by_route;
DROP INDEX usage_by_method;
DROP INDEX usage_by_status;
DROP INDEX usage_by_idempotency_key;
DROP INDEX usage_by_duration;
DROP TABLE usage_chunks;
