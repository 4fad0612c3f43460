ALTER TABLE actions
    ADD COLUMN IF NOT EXISTS episode Nullable(UInt32);
