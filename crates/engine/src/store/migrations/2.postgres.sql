-- A hold's credits are what it holds of the balance, and on_cap what it holds of its key's cap.
ALTER TABLE holds ADD COLUMN on_cap BIGINT NOT NULL DEFAULT 0;

-- A hash of the node's routes and plans.
ALTER TABLE nodes ADD COLUMN config_hash TEXT;
