-- The users of users.xml, for a server that takes only SQL, such as ClickHouse Cloud.
-- Replace each of the three placeholders with a 'quoted' password. Until then, the script fails.

CREATE USER turnwatch IDENTIFIED BY WRITER_PASSWORD;
GRANT SHOW, SELECT, INSERT, ALTER, CREATE DATABASE, CREATE TABLE, CREATE VIEW, DROP TABLE, DROP VIEW, TRUNCATE, OPTIMIZE ON turnwatch.* TO turnwatch;
GRANT TABLE ENGINE ON MergeTree TO turnwatch;
GRANT TABLE ENGINE ON ReplacingMergeTree TO turnwatch;

-- It fetches promoted models, and recognises old turns that are written to Kafka again.
CREATE USER worker IDENTIFIED BY WORKER_PASSWORD;
GRANT SELECT ON turnwatch.model_pieces TO worker;
GRANT SELECT(dialog_id, episode, turn_id, role, text, timestamp) ON turnwatch.turns TO worker;
GRANT SELECT(dialog_id, episode, bot_id, revision) ON turnwatch.dialogs TO worker;
GRANT SELECT ON turnwatch.erasures TO worker;

-- Grafana runs whatever SQL its users send, so these settings are the only boundary.
CREATE USER grafana IDENTIFIED BY READER_PASSWORD SETTINGS
    readonly = 1,
    max_memory_usage = 4000000000,
    max_execution_time = 30 MIN 1 MAX 300 CHANGEABLE_IN_READONLY;
GRANT SELECT ON turnwatch.* TO grafana;
