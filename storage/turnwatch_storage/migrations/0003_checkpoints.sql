-- The embedded runtime's stand-in for Kafka's changelog.

CREATE TABLE IF NOT EXISTS checkpoints (
    lane LowCardinality(String),
    key String COMMENT 'empty on the row that completes a checkpoint',
    offset Int64,
    value String COMMENT 'empty once the key is deleted',
    written DateTime DEFAULT now()
)
ENGINE = ReplacingMergeTree(offset)
ORDER BY (lane, key)
TTL written + INTERVAL 1 DAY DELETE WHERE value = '' AND key != ''
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, old_parts_lifetime = 60;
