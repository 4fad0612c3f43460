"""Numbered SQL migrations, and retention."""

from collections.abc import Collection
from importlib.resources import files

from turnwatch_core.errors import InputError
from turnwatch_storage.database import Database

MIN_SERVER_VERSION = (26, 3)  # for the text index on `turns`

_CREATE_MIGRATIONS_SQL = """
    CREATE TABLE IF NOT EXISTS migrations (name String, applied_at DateTime DEFAULT now())
    ENGINE = ReplacingMergeTree ORDER BY name
"""
_EXPIRING_TABLES = (
    "turns",
    "dialogs",
    "dialog_traces",
    "labels",
    "assignments",
    "handoffs",
    "attention",
    "alerts",
    "actions",
    "dead_letters",
)


def migrate(database: Database, retention_days: int, only: Collection[str] | None = None) -> None:
    """Bring the database up to date, or apply `only` the named migrations.

    Every statement can be repeated, so an interrupted or concurrent run does no harm.
    """
    database.create()
    _check_server_version(database)
    database.execute(_CREATE_MIGRATIONS_SQL)
    applied = {name for (name,) in database.execute("SELECT name FROM migrations")}
    scripts = {script.name: script for script in (files(__package__) / "migrations").iterdir()}
    expected = set(scripts if only is None else only)
    if unknown := (applied | expected) - scripts.keys():
        raise InputError(f"the database is from a newer Turnwatch (it has {max(unknown)}): upgrade")
    for name in sorted(expected - applied):
        for statement in filter(str.strip, scripts[name].read_text().split(";\n")):
            database.execute(statement)
        database.insert("migrations", [{"name": name}])
    _set_retention(database, retention_days)


def _check_server_version(database: Database) -> None:
    """Before any migration, so that the release that is running can keep its database."""
    [(version,)] = database.execute("SELECT version()")
    if tuple(map(int, version.split(".")[:2])) < MIN_SERVER_VERSION:
        minimum = ".".join(map(str, MIN_SERVER_VERSION))
        raise InputError(
            f"ClickHouse at {database.address} is {version}: upgrade it to {minimum} or later"
        )


def _set_retention(database: Database, days: int) -> None:
    ttl = f"TTL toDateTime(time) + toIntervalDay({days})"
    outdated = database.execute(
        """
        SELECT name FROM system.tables
        WHERE database = currentDatabase() AND name IN %(tables)s
            AND position(engine_full, %(ttl)s) = 0
        """,
        {"tables": _EXPIRING_TABLES, "ttl": ttl},
    )
    for (table,) in outdated:
        database.execute(f"ALTER TABLE {table} MODIFY {ttl}")
