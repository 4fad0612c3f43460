ALTER TABLE turns
    ADD COLUMN IF NOT EXISTS tool_calls Array(Tuple(
        name String,
        status Nullable(String),
        duration Nullable(Float64),
        arguments Nullable(String),
        error Nullable(String)
    )) CODEC(ZSTD);
