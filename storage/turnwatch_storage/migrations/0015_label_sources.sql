ALTER TABLE labels
    ADD COLUMN IF NOT EXISTS label_source LowCardinality(Nullable(String)) COMMENT 'null: a person';

-- A row for each request to the LLM judge, answered or not. They count against its daily budget.
CREATE TABLE IF NOT EXISTS judge_requests (
    time DateTime('UTC'),
    dialog_hash UInt64 COMMENT 'of the dialog id and the episode'
)
ENGINE = MergeTree
ORDER BY time
TTL time + INTERVAL 2 DAY;
