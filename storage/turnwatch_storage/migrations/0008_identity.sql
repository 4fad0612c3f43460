ALTER TABLE turns
    ADD COLUMN IF NOT EXISTS probable_retry Bool;

ALTER TABLE recent_dialogs
    ADD COLUMN IF NOT EXISTS occurred_at Float64 DEFAULT started_at;

ALTER TABLE dialogs
    ADD COLUMN IF NOT EXISTS occurred_at Float64 DEFAULT started_at
        COMMENT 'when its first turn took place',
    ADD INDEX IF NOT EXISTS by_occurred_at occurred_at TYPE minmax GRANULARITY 8;

ALTER TABLE labels
    ADD COLUMN IF NOT EXISTS bot_id LowCardinality(Nullable(String));

CREATE TABLE IF NOT EXISTS assignments (
    dialog_id String,
    episode UInt32,
    ordinal UInt32,
    turn_count UInt32 COMMENT 'of the episode at that moment',
    arrival Float64,
    time DateTime64(3, 'UTC') MATERIALIZED arrival,
    timestamp Nullable(Float64),
    agent_id LowCardinality(Nullable(String)),
    escalated Bool
)
ENGINE = ReplacingMergeTree
PARTITION BY toMonday(toDateTime(episode, 'UTC'))
ORDER BY (episode, dialog_id, ordinal)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, index_granularity = 1024;
