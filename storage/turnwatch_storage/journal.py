"""The embedded runtime's durable state: logs in SQLite, and checkpoints in ClickHouse.

Every request waits for an append. In SQLite that is one write and one sync; in ClickHouse it would
be a new part, with ten files to sync and a merge to follow. In both, the column `lane` holds the
name of the log.
"""

import math
import sqlite3
import threading
import time
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.journal import LogRow
from turnwatch_storage.database import Database

_MERGE_INTERVAL_SECONDS = 3600
_PAGE_KEYS = 1000
_VERSION = 1
_SETUP_SQL = f"""
    PRAGMA auto_vacuum = FULL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS entries (lane TEXT, offset INTEGER, at REAL, payload BLOB);
    CREATE TABLE IF NOT EXISTS metadata (name TEXT PRIMARY KEY, value);
    PRAGMA user_version = {_VERSION};
"""
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class DamagedStateError(InputError):
    def __init__(self, problem: str) -> None:
        super().__init__(
            f"{problem}. Run `turnwatch recover` to rebuild the state from the tables, or "
            "`turnwatch restore` to load a backup"
        )


class LogFile:
    """Safe to share between threads."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        path.touch(mode=0o600)
        self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        with self._use_connection() as logs:
            try:
                if logs.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
                    raise InputError(f"{path} is from a newer Turnwatch: upgrade")
                problem = logs.execute("PRAGMA quick_check(1)").fetchone()[0]
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode not in _CORRUPTION_CODES:
                    raise
                problem = str(error)
            if problem != "ok":
                logs.close()
                raise DamagedStateError(f"{path} is damaged: {' '.join(problem.split())}")
            logs.executescript(_SETUP_SQL)

    def get_metadata(self, name: str) -> Any:
        with self._use_connection() as logs:
            row = logs.execute("SELECT value FROM metadata WHERE name = ?", (name,)).fetchone()
        return row and row[0]

    def set_metadata(self, name: str, value: str | int) -> None:
        with self._use_connection() as logs:
            logs.execute("REPLACE INTO metadata VALUES (?, ?)", (name, value))

    def append(self, log_name: str, row: LogRow) -> None:
        with self._use_connection() as logs:
            logs.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", (log_name, *row))

    def read(self, log_name: str) -> list[LogRow]:
        sql = "SELECT offset, at, payload FROM entries WHERE lane = ? ORDER BY offset"
        with self._use_connection() as logs:
            return list(map(LogRow._make, logs.execute(sql, (log_name,))))

    def trim(self, log_name: str, offset: int) -> None:
        """Leaves no trace in the files of the entries up to `offset`."""
        with self._use_connection() as logs:
            logs.execute("DELETE FROM entries WHERE lane = ? AND offset <= ?", (log_name, offset))
            logs.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def replace(self, log_name: str, rows: Sequence[LogRow]) -> None:
        with self._use_connection() as logs, logs:
            logs.execute("BEGIN")
            logs.execute("DELETE FROM entries WHERE lane = ?", (log_name,))
            sql = "INSERT INTO entries VALUES (?, ?, ?, ?)"
            logs.executemany(sql, [(log_name, *row) for row in rows])

    def contains(self, text: bytes) -> bool:
        with self._use_connection() as logs:
            found = logs.execute("SELECT 1 FROM entries WHERE instr(payload, ?) LIMIT 1", (text,))
            return bool(found.fetchall())

    def close(self) -> None:
        with self._use_connection() as logs:
            logs.close()

    @contextmanager
    def _use_connection(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                yield self._connection
        except sqlite3.Error as error:
            raise UnavailableError(f"{self.path}: {error}") from error


def copy_log_file(source: Path, target: Path) -> None:
    """A consistent copy, also while another process writes to `source`."""
    try:
        with closing(sqlite3.connect(source)) as logs:
            logs.execute("VACUUM INTO ?", (str(target),))
    except sqlite3.Error as error:
        raise UnavailableError(f"{source}: {error}") from error


class _StoredState(Mapping[str, bytes]):
    """A checkpoint's values, read a page of keys at a time: all may not fit in memory."""

    def __init__(self, database: Database, log_name: str, keys: Iterable[str]) -> None:
        self._database, self._log_name, self._keys = database, log_name, sorted(keys)
        self._page: dict[str, bytes] = {}

    def __getitem__(self, key: str) -> bytes:
        start = bisect_left(self._keys, key)
        if key not in self._page and self._keys[start : start + 1] == [key]:
            sql = """
                SELECT key, value FROM checkpoints FINAL
                WHERE lane = %(lane)s AND key BETWEEN %(first)s AND %(last)s
            """
            last = self._keys[start : start + _PAGE_KEYS][-1]
            rows = self._database.execute(sql, {"lane": self._log_name, "first": key, "last": last})
            self._page = {name: _convert_to_bytes(value) for name, value in rows if value}
        return self._page[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def _convert_to_bytes(value: str | bytes) -> bytes:
    """The driver decodes the values that happen to be UTF-8, and leaves the others as bytes."""
    return value.encode() if isinstance(value, str) else value


class TableJournal:
    """ClickHouse drops a damaged part in silence, so two checks show whether state is whole.

    A checkpoint's last row holds a checksum of which keys it has, from which offsets. The log file
    records how far it was trimmed, which a checkpoint must reach.
    """

    def __init__(self, database: Database, logs: LogFile, log_name: str) -> None:
        self._database = database
        self._logs = logs
        self._log_name = log_name
        self._merged_at = -math.inf
        self._checksums: dict[str, int] = {}  # by key
        self._checksum = 0  # their sum

    def append(self, row: LogRow) -> None:
        self._logs.append(self._log_name, row)

    def read_rows(self) -> list[LogRow]:
        return self._logs.read(self._log_name)

    def trim_log(self, offset: int) -> None:
        self._logs.set_metadata(self._log_name, offset)
        self._logs.trim(self._log_name, offset)

    def save_checkpoint(self, offset: int, changes: Mapping[str, bytes | None]) -> None:
        rows = [(self._log_name, key, offset, value or b"") for key, value in changes.items()]
        for key, value in changes.items():
            self._update_checksum(key, offset if value else None)
        rows.append((self._log_name, "", offset, str(self._checksum).encode()))
        if self._get_trimmed_offset() is None:
            self.trim_log(-1)
        self._database.execute("INSERT INTO checkpoints (lane, key, offset, value) VALUES", rows)
        if time.monotonic() - self._merged_at > _MERGE_INTERVAL_SECONDS:
            self._merged_at = time.monotonic()
            # Left alone, a large part may never be merged, and would keep old text for good.
            self._database.execute("OPTIMIZE TABLE checkpoints FINAL")
            self._delete_rows("value = '' AND key != ''")  # deletions, which now hide nothing

    def load_checkpoint(self) -> tuple[int, dict[str, bytes]]:
        """Raises DamagedStateError unless the checkpoint is whole and the log continues it."""
        return self._read_checkpoint("value")

    def open_checkpoint(self) -> tuple[int, Mapping[str, bytes]]:
        offset, keys = self._read_checkpoint("if(key = '', value, '')")
        return offset, _StoredState(self._database, self._log_name, keys)

    def _read_checkpoint(self, value_sql: str) -> tuple[int, dict[str, bytes]]:
        stored = self._database.execute(
            f"""
            SELECT key, offset, {value_sql} FROM checkpoints FINAL
            WHERE lane = %(lane)s AND (value != '' OR key = '')
            SETTINGS max_block_size = {_PAGE_KEYS}
            """,
            {"lane": self._log_name},
        )
        # Earlier releases wrote no checksum.
        offset, checksum = next((row[1:] for row in stored if not row[0]), (-1, "0"))
        self._checksums, self._checksum = {}, 0
        for key, key_offset, _ in stored:
            if key:
                self._update_checksum(key, key_offset)
        trimmed_offset = self._get_trimmed_offset()
        if trimmed_offset is None and offset >= 0 and checksum:
            raise DamagedStateError(f"{self._logs.path} was emptied or replaced")
        is_behind = trimmed_offset is not None and offset < trimmed_offset
        if is_behind or checksum not in ("", str(self._checksum)):
            raise DamagedStateError(
                f"the table {self._database.name}.checkpoints has lost rows of the log "
                f"`{self._log_name}` in {self._logs.path}: a file of ClickHouse's is damaged, "
                "or this is another database"
            )
        return offset, {key: _convert_to_bytes(value) for key, _, value in stored if key}

    def reset_lost_log(self) -> bool:
        """Let an empty log continue the checkpoint. Returns whether the log had been lost."""
        sql = "SELECT 1 FROM checkpoints WHERE lane = %(lane)s AND key = '' AND value != ''"
        if self._get_trimmed_offset() is not None:
            return False
        self.trim_log(-1)
        return bool(self._database.execute(sql, {"lane": self._log_name}))

    def reset(self, rows: Sequence[LogRow]) -> None:
        """Discard the checkpoint, and start the log again with these rows."""
        self._logs.replace(
            self._log_name, [row._replace(offset=index) for index, row in enumerate(rows)]
        )
        self._delete_rows("1")
        self.trim_log(-1)

    def _get_trimmed_offset(self) -> int | None:
        offset: int | None = self._logs.get_metadata(self._log_name)
        return offset

    def _update_checksum(self, key: str, offset: int | None) -> None:
        self._checksum -= self._checksums.pop(key, 0)
        if offset is not None:
            self._checksums[key] = zlib.crc32(f"{offset} {key}".encode())
            self._checksum += self._checksums[key]

    def _delete_rows(self, condition: str) -> None:
        self._database.execute(
            f"ALTER TABLE checkpoints DELETE WHERE lane = %(lane)s AND {condition} "
            "SETTINGS mutations_sync = 2",
            {"lane": self._log_name},
        )
