ALTER TABLE erasures
    ADD COLUMN IF NOT EXISTS spared_episodes Array(UInt32) COMMENT 'of other bots with this dialog id';
