"""An embedded instance's data directory, checked for damage as it is opened."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from turnwatch_core import data_dir
from turnwatch_core.errors import InputError
from turnwatch_core.settings import Settings
from turnwatch_storage.database import Database
from turnwatch_storage.journal import LogFile, TableJournal
from turnwatch_storage.server import LocalServer

log = logging.getLogger(__name__)

LOG_FILE = "logs.sqlite"
SPILL_FILE = "idle-dialogs.sqlite"
HASH_KEY_FILE = "hash-key"
RESTORE_MARKER_FILE = "restoring"
LOG_NAMES = ("dialogs", "coordinator")
_INSTANCE_FILE = "instance"
_INSTANCE_LENGTH = 12


@contextmanager
def open_clickhouse(settings: Settings) -> Iterator[str]:
    """The URL of the configured server, or of the embedded one. The caller holds the lock."""
    if settings.clickhouse:
        yield settings.clickhouse.get_secret_value()
    else:
        directory = settings.data_dir / "clickhouse"
        with LocalServer(directory, settings.embedded_clickhouse_port) as server:
            yield server.url


def check_restore_finished(directory: Path) -> None:
    if (directory / RESTORE_MARKER_FILE).exists():
        raise InputError(f"a restore into {directory} was interrupted: run it again")


def open_journals(directory: Path, database: Database, logs: LogFile) -> dict[str, TableJournal]:
    """By log name. Instances that share a ClickHouse must not restore each other's checkpoints."""
    instance = _load_instance(directory / _INSTANCE_FILE, database, logs)
    return {name: TableJournal(database, logs, f"{instance} {name}") for name in LOG_NAMES}


def load_hash_key(settings: Settings, logs: LogFile) -> bytes:
    """Under another key, erasure would find none of the stored customers."""
    if settings.hash_key:
        return settings.hash_key.get_secret_value().encode()
    path = settings.data_dir / HASH_KEY_FILE
    expected_digest = logs.get_metadata(HASH_KEY_FILE)
    if expected_digest is None and not path.exists():
        data_dir.load_or_create_secret(path)
    key = data_dir.read_secret(path)
    digest = data_dir.compute_secret_digest(key)
    if not key or expected_digest not in (None, digest):
        raise InputError(
            f"{path} is missing, empty or changed. Put it back from a backup, where it is "
            f"files/{HASH_KEY_FILE}. Or set TURNWATCH_HASH_KEY to a new key, after which the "
            "customers stored so far can no longer be found for erasure"
        )
    logs.set_metadata(HASH_KEY_FILE, digest)
    return key.encode()


def _load_instance(path: Path, database: Database, logs: LogFile) -> str:
    """The log file keeps a copy of the name, so either can repair the other."""
    in_file = data_dir.read_secret(path)[:_INSTANCE_LENGTH]
    if recorded := logs.get_metadata(_INSTANCE_FILE):
        if in_file != recorded:
            log.warning("%s was damaged, and is rebuilt from %s", path, logs.path)
            data_dir.write_private_file(path, f"{recorded}\n")
        return str(recorded)
    if path.exists() and len(in_file) < _INSTANCE_LENGTH:
        sql = "SELECT DISTINCT splitByChar(' ', lane)[1] FROM checkpoints"
        names = ", ".join(name for (name,) in database.execute(sql)) or "none"
        raise InputError(
            f"{path} is damaged. Write this instance's name into it (names with checkpoints: "
            f"{names}), or delete it if there is none"
        )
    instance = data_dir.load_or_create_secret(path)[:_INSTANCE_LENGTH]
    logs.set_metadata(_INSTANCE_FILE, instance)
    return instance
