CREATE TABLE IF NOT EXISTS handoffs (
    handoff_id String,
    revision UInt64,
    dialog_id String,
    episode UInt32,
    ordinal UInt32,
    turn UInt32,
    trigger LowCardinality(String),
    requested_at Float64,
    time DateTime64(3, 'UTC') MATERIALIZED requested_at,
    status LowCardinality(String),
    note LowCardinality(Nullable(String)),
    risk Float32,
    reasons Array(LowCardinality(String)),
    category LowCardinality(Nullable(String)),
    categories Map(LowCardinality(String), Float32),
    channel LowCardinality(String),
    bot_id LowCardinality(Nullable(String)),
    queue LowCardinality(Nullable(String)),
    language LowCardinality(Nullable(String)),
    recent_turns String COMMENT 'JSON' CODEC(ZSTD),
    from_agent_id LowCardinality(Nullable(String)),
    agent_id LowCardinality(Nullable(String)),
    transferred_at Nullable(Float64),
    released_at Nullable(Float64),
    delivery LowCardinality(String)
)
ENGINE = ReplacingMergeTree(revision)
PARTITION BY toMonday(toDateTime(episode, 'UTC'))
ORDER BY (episode, dialog_id, ordinal)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, index_granularity = 1024;

CREATE TABLE IF NOT EXISTS agents (
    agent_id String,
    revision UInt64,
    present Bool,
    capacity UInt32,
    load UInt32,
    languages Array(String),
    skills Array(String),
    expertise Map(String, Float32),
    removed Bool
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY agent_id
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS attention (
    dialog_id String,
    episode UInt32,
    revision UInt64,
    time DateTime64(3, 'UTC') MATERIALIZED toDateTime(episode, 'UTC'),
    claimed_by Nullable(String),
    dismissed_at_risk Nullable(Float32)
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (episode, dialog_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS controls (
    revision UInt64,
    kill_switch Bool
)
ENGINE = ReplacingMergeTree
ORDER BY revision
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS alerts (
    alert_id String,
    revision UInt64,
    kind LowCardinality(String),
    state LowCardinality(String),
    title String,
    detail String,
    since Float64,
    time DateTime64(3, 'UTC') MATERIALIZED since,
    resolved_at Nullable(Float64),
    bot_id Nullable(String),
    channel Nullable(String),
    examples Array(String),
    evidence String COMMENT 'JSON'
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY alert_id
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS actions (
    action_id String,
    at Float64,
    time DateTime64(3, 'UTC') MATERIALIZED at,
    actor String,
    kind LowCardinality(String),
    dialog_id Nullable(String),
    detail String COMMENT 'JSON',
    refusal Nullable(String)
)
ENGINE = ReplacingMergeTree
ORDER BY action_id
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS dead_letters (
    letter_id String,
    at Float64,
    time DateTime64(3, 'UTC') MATERIALIZED at,
    source String,
    reason String,
    value String
)
ENGINE = ReplacingMergeTree
ORDER BY letter_id
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
