#!/bin/sh
# Writes .env, with a random value for each secret that docker-compose.yml needs.
set -eu
if [ -e .env ]; then
    echo ".env exists, and was left as it is." >&2
    exit 1
fi
umask 077
for name in TURNWATCH_API_TOKEN TURNWATCH_HASH_KEY CLICKHOUSE_WRITER_PASSWORD \
    CLICKHOUSE_READER_PASSWORD CLICKHOUSE_WORKER_PASSWORD GRAFANA_ADMIN_PASSWORD; do
    echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
done >.env
