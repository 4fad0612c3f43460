ALTER TABLE turns
    ADD COLUMN IF NOT EXISTS history Nullable(Bool),
    ADD COLUMN IF NOT EXISTS urgent Nullable(Bool),
    ADD COLUMN IF NOT EXISTS routine_risk Nullable(Float32);

ALTER TABLE handoffs
    ADD COLUMN IF NOT EXISTS cause LowCardinality(Nullable(String)),
    ADD COLUMN IF NOT EXISTS asked_at Nullable(Float64),
    ADD COLUMN IF NOT EXISTS late Bool,
    ADD COLUMN IF NOT EXISTS team LowCardinality(Nullable(String)),
    ADD COLUMN IF NOT EXISTS picked_up_at Nullable(Float64);
