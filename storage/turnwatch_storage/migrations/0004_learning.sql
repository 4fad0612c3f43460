ALTER TABLE turns
    ADD COLUMN IF NOT EXISTS calibration_id LowCardinality(Nullable(String)),
    ADD COLUMN IF NOT EXISTS model_risk Nullable(Float32) COMMENT 'before that calibration';

ALTER TABLE recent_dialogs
    ADD COLUMN IF NOT EXISTS mode LowCardinality(String) DEFAULT 'shadow',
    ADD COLUMN IF NOT EXISTS flagged Bool,
    ADD COLUMN IF NOT EXISTS intervened Bool;

ALTER TABLE dialogs
    ADD COLUMN IF NOT EXISTS mode LowCardinality(String) DEFAULT 'shadow',
    ADD COLUMN IF NOT EXISTS flagged Bool,
    ADD COLUMN IF NOT EXISTS intervened Bool;

ALTER TABLE labels
    ADD COLUMN IF NOT EXISTS late Bool,
    ADD COLUMN IF NOT EXISTS stored_at Int64 MATERIALIZED toUnixTimestamp64Micro(now64(6)),
    ADD INDEX IF NOT EXISTS by_stored_at stored_at TYPE minmax;

-- How far late labels have been passed on to the coordinator.
CREATE TABLE IF NOT EXISTS recalled (
    stored_at Int64,
    dialog_hash UInt64
)
ENGINE = ReplacingMergeTree
ORDER BY (stored_at, dialog_hash);

-- Zipped model folders, in pieces.
CREATE TABLE IF NOT EXISTS model_pieces (
    digest String,
    piece UInt32,
    content String COMMENT 'Base64' CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree
ORDER BY (digest, piece)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, index_granularity = 1;

-- A row is written once all the pieces are there.
CREATE TABLE IF NOT EXISTS models (
    version String,
    digest String,
    stored_at Float64,
    stored_by String,
    threshold Float64
)
ENGINE = ReplacingMergeTree
ORDER BY version
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- Every revision stays, so that any stored score can be reproduced.
CREATE TABLE IF NOT EXISTS serving (
    revision UInt64,
    time DateTime64(3, 'UTC') MATERIALIZED revision / 1e6,
    promoted Array(Tuple(version String, digest String)),
    calibrations Map(String, Tuple(
        calibration_id String, weights Array(Float64), intercept Float64, thresholds Array(Float64)
    ))
)
ENGINE = ReplacingMergeTree
ORDER BY revision
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS learner_reports (
    revision UInt64,
    time DateTime64(3, 'UTC') MATERIALIZED revision / 1e6,
    model_version LowCardinality(String),
    dialogs UInt64,
    frozen_loss Float64,
    learner_loss Float64,
    calibration_id Nullable(String)
)
ENGINE = ReplacingMergeTree
ORDER BY revision;
