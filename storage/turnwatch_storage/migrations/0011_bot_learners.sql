ALTER TABLE learner_reports
    ADD COLUMN IF NOT EXISTS bot_id LowCardinality(Nullable(String))
        COMMENT 'empty for dialogs that name no bot, and null for a learner shared by all',
    ADD COLUMN IF NOT EXISTS obstacle LowCardinality(Nullable(String));

-- Every revision is kept, so that a stored score can be reproduced.
CREATE TABLE IF NOT EXISTS bot_calibrations (
    revision UInt64,
    time DateTime64(3, 'UTC') MATERIALIZED revision / 1e6,
    bot_id LowCardinality(String),
    weights String COMMENT 'JSON, and null when the learner stepped down' CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree
ORDER BY revision;
