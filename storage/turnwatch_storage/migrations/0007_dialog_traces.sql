-- A row for each closed episode.
CREATE TABLE IF NOT EXISTS dialog_traces (
    dialog_id String,
    episode UInt32,
    bot_id LowCardinality(Nullable(String)),
    time DateTime64(3, 'UTC') MATERIALIZED episode,
    encoder_id LowCardinality(String) COMMENT 'empty if the model gives no sentence vector',
    subject Array(Float32) COMMENT 'a unit vector of what the customer said first' CODEC(ZSTD),
    trace String COMMENT 'JSON: what the learner needs when a label comes late' CODEC(ZSTD),
    INDEX by_dialog dialog_id TYPE bloom_filter(0.001) GRANULARITY 8
)
ENGINE = ReplacingMergeTree
PARTITION BY toMonday(toDateTime(episode, 'UTC'))
ORDER BY (episode, dialog_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, index_granularity = 1024;
