"""Values that are moved out of memory into a file, for as long as the process runs."""

import logging
import sqlite3
import threading
from pathlib import Path

log = logging.getLogger(__name__)

_SETUP_SQL = """
    PRAGMA page_size = 8192;
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = MEMORY;
    PRAGMA synchronous = OFF;
    PRAGMA secure_delete = ON;
    CREATE TABLE blobs (value BLOB);
"""


class SpillFile:
    """A `BlobStore`. A popped value is overwritten in the file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()  # a cancelled batch may still be running at `close`
        path.unlink(missing_ok=True)  # left by a crash
        path.touch(mode=0o600)
        self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self._connection.executescript(_SETUP_SQL)
        self._row_ids: dict[str, int | None] = {}
        self._unwritten: dict[str, bytes] = {}

    def __setitem__(self, key: str, value: bytes) -> None:
        """If the write fails, as on a full disk, `value` stays in memory."""
        try:
            with self._lock:
                cursor = self._connection.execute("INSERT INTO blobs VALUES (?)", (value,))
            self._row_ids[key] = cursor.lastrowid
        except sqlite3.OperationalError as error:
            if not self._unwritten:
                log.warning("%s: %s; idle dialogs stay in memory", self._path, error)
            self._unwritten[key] = value

    def pop(self, key: str) -> bytes:
        if key in self._unwritten:
            return self._unwritten.pop(key)
        row_id = (self._row_ids.pop(key),)
        with self._lock:
            [(value,)] = self._connection.execute("SELECT value FROM blobs WHERE rowid = ?", row_id)
            self._connection.execute("DELETE FROM blobs WHERE rowid = ?", row_id)
        return bytes(value)

    def close(self) -> None:
        with self._lock:
            self._connection.close()
        self._path.unlink(missing_ok=True)
