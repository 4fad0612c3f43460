"""Tables as JSON lines, read and written through an ordinary connection, in bounded memory."""

from typing import IO

from turnwatch_storage.database import Database

# The journal and the migrations have their own ways in; a view refills `recent_dialogs`.
_EXCLUDED_TABLES = ("checkpoints", "migrations", "recent_dialogs")
_INSERT_BYTES = 16 * 2**20


def list_tables(database: Database) -> list[str]:
    sql = """
        SELECT name FROM system.tables
        WHERE database = currentDatabase() AND engine LIKE '%%MergeTree' AND name NOT IN %(names)s
        ORDER BY name
    """
    return [name for (name,) in database.execute(sql, {"names": _EXCLUDED_TABLES})]


def list_migrations(database: Database) -> list[str]:
    return sorted({name for (name,) in database.execute("SELECT name FROM migrations")})


def dump_table(database: Database, table: str, file: IO[bytes]) -> int:
    """Returns the row count. Materialized columns are included, since some hold the insert time."""
    sql = f"""
        SELECT formatRow('JSONEachRow', *) FROM `{table}`
        SETTINGS asterisk_include_materialized_columns = 1, max_block_size = 1024, max_threads = 1
    """
    row_count = 0
    for rows in database.read_chunks(sql):
        file.write("".join(row for (row,) in rows).encode())
        row_count += len(rows)
    return row_count


def load_table(database: Database, table: str, file: IO[bytes]) -> None:
    """Replaces the table's rows, so that an interrupted load can be repeated."""
    database.execute(f"TRUNCATE TABLE `{table}`")
    settings = "insert_allow_materialized_columns = 1, max_partitions_per_insert_block = 0"
    while lines := file.readlines(_INSERT_BYTES):
        rows = b"".join(lines).decode()
        database.execute(f"INSERT INTO `{table}` SETTINGS {settings} FORMAT JSONEachRow\n{rows}")
