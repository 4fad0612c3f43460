CREATE TABLE IF NOT EXISTS notification_results (
    target_name String,
    recipient String,
    kind LowCardinality(String),
    key String,
    at Float64,
    error Nullable(String),
    revision UInt64
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (target_name, recipient);
