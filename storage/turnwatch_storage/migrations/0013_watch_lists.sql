-- Every revision stays, so that any stored tag can be explained.
CREATE TABLE IF NOT EXISTS watch_lists (
    revision UInt64,
    time DateTime64(3, 'UTC') MATERIALIZED revision / 1e6,
    lists Array(Tuple(
        name String, examples Array(String), counter_examples Array(String), action String,
        bot_id Nullable(String), threshold Float64
    ))
)
ENGINE = ReplacingMergeTree
ORDER BY revision
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

ALTER TABLE recent_dialogs ADD COLUMN IF NOT EXISTS tags Array(LowCardinality(String));

ALTER TABLE dialogs ADD COLUMN IF NOT EXISTS tags Array(LowCardinality(String));
