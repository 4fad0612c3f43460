-- Every version stays, so that any change can be explained and undone.
CREATE TABLE IF NOT EXISTS settings_sections (
    section LowCardinality(String),
    version UInt64,
    value String,
    file_value String,
    at Float64,
    actor String,
    restored_version Nullable(UInt64),
    revision UInt64
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (section, version)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
