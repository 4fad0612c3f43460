-- Times are epoch seconds, as in the API. Each table's `time` is the same as a DateTime64.
-- Writes are at least once: read with FINAL, or take the highest revision.

CREATE TABLE IF NOT EXISTS turns (
    dialog_id String,
    episode UInt32,
    turn_id String,
    revision UInt32,
    turn Nullable(UInt32),
    arrival Float64,
    time DateTime64(3, 'UTC') MATERIALIZED arrival,
    role LowCardinality(String),
    text Nullable(String) CODEC(ZSTD),
    timestamp Nullable(Float64),
    channel LowCardinality(String) DEFAULT 'chat',
    bot_id LowCardinality(Nullable(String)),
    bot_version LowCardinality(Nullable(String)),
    queue LowCardinality(Nullable(String)),
    customer_id Nullable(String),
    agent_id LowCardinality(Nullable(String)),
    language LowCardinality(Nullable(String)),
    status LowCardinality(Nullable(String)),
    asr_confidence Nullable(Float64),
    intent LowCardinality(Nullable(String)),
    intent_confidence Nullable(Float64),
    barge_in Nullable(Bool),
    duration Nullable(Float64),
    modality LowCardinality(Nullable(String)),
    expected_modality LowCardinality(Nullable(String)),
    grammar LowCardinality(Nullable(String)),
    help_request Nullable(Bool),
    operator_request Nullable(Bool),
    activity LowCardinality(Nullable(String)),
    activity_type LowCardinality(Nullable(String)),
    risk Nullable(Float32),
    handoff_probability Nullable(Float32),
    transferable Nullable(Bool),
    satisfaction Map(LowCardinality(String), Float32),
    completion Map(LowCardinality(String), Float32),
    nps Nullable(Float32),
    category LowCardinality(Nullable(String)),
    sentiment Nullable(Float32),
    asks_for_human Nullable(Bool),
    unknown_words Nullable(Float32),
    reasons Array(LowCardinality(String)),
    handoff Bool,
    handoff_id Nullable(String),
    model_version LowCardinality(Nullable(String)),
    stored_at DateTime64(3, 'UTC') MATERIALIZED now64(3),
    INDEX by_dialog dialog_id TYPE bloom_filter(0.001) GRANULARITY 8,
    INDEX by_time time TYPE minmax GRANULARITY 8,
    INDEX by_stored_at stored_at TYPE minmax GRANULARITY 8
)
ENGINE = ReplacingMergeTree(revision)
PARTITION BY toMonday(toDateTime(episode, 'UTC'))
ORDER BY (episode, dialog_id, turn_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, index_granularity = 1024;

CREATE TABLE IF NOT EXISTS dialogs (
    dialog_id String,
    episode UInt32,
    revision UInt32,
    started_at Float64,
    updated_at Float64,
    time DateTime64(3, 'UTC') MATERIALIZED started_at,
    state LowCardinality(String),
    closed_by LowCardinality(Nullable(String)),
    channel LowCardinality(String),
    bot_id LowCardinality(Nullable(String)),
    bot_version LowCardinality(Nullable(String)),
    queue LowCardinality(Nullable(String)),
    language LowCardinality(Nullable(String)),
    customer_id Nullable(String),
    agent_id LowCardinality(Nullable(String)),
    with_human Bool,
    turn_count UInt32,
    risk Float32,
    peak_risk Float32,
    threshold Float32,
    trend Array(Float32),
    reasons Array(LowCardinality(String)),
    category LowCardinality(Nullable(String)),
    nps Nullable(Float32),
    last_message Nullable(String),
    handoffs UInt32,
    model_version LowCardinality(Nullable(String)),
    INDEX by_time time TYPE minmax GRANULARITY 8
)
ENGINE = ReplacingMergeTree(revision)
PARTITION BY toMonday(toDateTime(episode, 'UTC'))
ORDER BY (dialog_id, episode)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, index_granularity = 1024;

-- The same rows again, by the hour of their last change and for a short time only,
-- so that ranking the open dialogs never reads history.
CREATE TABLE IF NOT EXISTS recent_dialogs AS dialogs
ENGINE = ReplacingMergeTree(revision)
PARTITION BY toStartOfHour(toDateTime(updated_at, 'UTC'))
ORDER BY (episode, dialog_id)
TTL toDateTime(updated_at, 'UTC') + INTERVAL 25 HOUR
SETTINGS ttl_only_drop_parts = 1, index_granularity = 1024;

CREATE MATERIALIZED VIEW IF NOT EXISTS copy_recent_dialogs TO recent_dialogs
AS SELECT * FROM dialogs WHERE updated_at > toFloat64(now() - INTERVAL 25 HOUR);

CREATE TABLE IF NOT EXISTS labels (
    dialog_id String,
    episode UInt32 COMMENT '0: the latest episode that began before the labels arrived',
    arrival Float64,
    ordinal UInt32 COMMENT 'orders labels that arrived together',
    time DateTime64(3, 'UTC') MATERIALIZED arrival,
    outcome LowCardinality(Nullable(String)),
    satisfaction LowCardinality(Nullable(String)),
    nps Nullable(Float32),
    category LowCardinality(Nullable(String)),
    agent_id LowCardinality(Nullable(String)),
    verdict LowCardinality(Nullable(String))
)
ENGINE = ReplacingMergeTree
PARTITION BY toMonday(time)
ORDER BY (dialog_id, arrival, ordinal)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS erasures (
    dialog_hash String COMMENT 'SHA-256 of the dialog id, in hex',
    episode UInt32
)
ENGINE = ReplacingMergeTree(episode)
ORDER BY dialog_hash
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
