-- A deletion that expired before it was merged brought its key back. The journal now removes them.
-- REMOVE TTL fails on a table that has none, so the first statement makes this repeatable.

ALTER TABLE checkpoints MODIFY TTL written + INTERVAL 1 DAY DELETE WHERE value = '' AND key != ''
SETTINGS materialize_ttl_after_modify = 0;

ALTER TABLE checkpoints REMOVE TTL;
