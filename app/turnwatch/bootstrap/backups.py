"""A backup is one zip file: the tables, the keys and, when embedded, the logs and checkpoints.

State is copied before the tables, so that the tables hold everything that the state refers to.
"""

import os
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import takewhile
from pathlib import Path

import msgspec
from msgspec import Struct

from turnwatch.bootstrap import local_state
from turnwatch.bootstrap.cluster import build_cluster_database
from turnwatch.bootstrap.local_state import HASH_KEY_FILE, LOG_FILE, RESTORE_MARKER_FILE
from turnwatch.bootstrap.recovery import prepare_new_coordinator
from turnwatch_core import data_dir
from turnwatch_core.errors import InputError
from turnwatch_core.formats import Format
from turnwatch_core.journal import LogRow
from turnwatch_core.messages import CoordinatorInput, Started, SyncSection
from turnwatch_core.settings import Settings
from turnwatch_storage import dumps
from turnwatch_storage.database import Database
from turnwatch_storage.journal import LogFile, copy_log_file
from turnwatch_storage.schema import migrate
from turnwatch_storage.server.parent import read_server_url
from turnwatch_streams.machine import COORDINATOR_LOG
from turnwatch_streams.runtime.cluster.admin import Admin
from turnwatch_streams.runtime.cluster.client import publish_blocking, read_partition
from turnwatch_streams.runtime.cluster.hash_key import load_shared_hash_key
from turnwatch_streams.runtime.cluster.wire import encode_coordinator_inputs

_MANIFEST_FILE = "manifest.json"
_TRANSIENT_FILES = (
    "lock",
    "url",
    local_state.SPILL_FILE,
    LOG_FILE,
    f"{LOG_FILE}-wal",
    f"{LOG_FILE}-shm",
)
_MAX_KEY_FILE_BYTES = 2**20  # so that a backup kept in the data directory stays out of the next


class Manifest(Struct):
    created_at: float
    hash_key_digest: str
    migrations: list[str]
    row_counts: dict[str, int]  # by table


MANIFEST: Format[Manifest] = Format("the backup", Manifest, version=1)


def write_backup(settings: Settings, path: Path) -> Manifest:
    created_at = time.time()
    with _open_source_database(settings) as database, _create_archive(path) as archive:
        if settings.kafka:
            hash_key = load_shared_hash_key(settings)
        else:
            hash_key = _add_local_state(settings, database, archive, path.parent)
        if not settings.hash_key:  # a configured key stays wherever the operator keeps it
            archive.writestr(f"files/{HASH_KEY_FILE}", hash_key + b"\n")
        digest = data_dir.compute_secret_digest(hash_key.decode())
        manifest = Manifest(created_at, digest, dumps.list_migrations(database), {})
        for table in dumps.list_tables(database):
            with archive.open(f"tables/{table}.jsonl", "w", force_zip64=True) as file:
                manifest.row_counts[table] = dumps.dump_table(database, table, file)
        archive.writestr(_MANIFEST_FILE, MANIFEST.encode(manifest))
    return manifest


def restore_backup(settings: Settings, path: Path) -> Manifest:
    """It overwrites nothing but an interrupted restore."""
    with ExitStack() as stack:
        try:
            archive = stack.enter_context(zipfile.ZipFile(path))
            manifest = MANIFEST.decode(archive.read(_MANIFEST_FILE))
            if damaged_name := archive.testzip():
                raise zipfile.BadZipFile(f"{damaged_name} fails its checksum")
        except (OSError, KeyError, zipfile.BadZipFile, zlib.error, msgspec.DecodeError) as error:
            raise InputError(f"{path} is not a whole Turnwatch backup: {error}") from None
        hash_key = _resolve_hash_key(settings, archive, manifest)
        if settings.kafka:
            _restore_cluster(settings, archive, manifest, hash_key)
        else:
            _restore_embedded(settings, archive, manifest)
    return manifest


@contextmanager
def _open_source_database(settings: Settings) -> Iterator[Database]:
    directory = settings.data_dir
    if not settings.kafka and not (directory / LOG_FILE).exists():
        raise InputError(f"{directory} is not a Turnwatch data directory: give --data-dir")
    if settings.kafka or settings.clickhouse:
        yield build_cluster_database(settings)
        return
    with ExitStack() as stack:
        try:
            stack.enter_context(data_dir.lock_directory(directory))
        except data_dir.DirectoryInUseError:
            url = read_server_url(directory / "clickhouse")
        else:
            url = stack.enter_context(local_state.open_clickhouse(settings))
        yield Database(url)


@contextmanager
def _create_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """The file appears only once it is whole, readable by its owner alone."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as directory:
            temporary_path = Path(directory, "backup")
            temporary_path.touch(mode=0o600)
            with temporary_path.open("wb") as file:
                with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                    yield archive
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
    except OSError as error:
        raise InputError(f"cannot write the backup {path}: {error}") from None


def _add_local_state(
    settings: Settings, database: Database, archive: zipfile.ZipFile, temporary_parent: Path
) -> bytes:
    """Returns the hash key. The logs come first, so that no checkpoint is older than they are."""
    directory = settings.data_dir
    with tempfile.TemporaryDirectory(dir=temporary_parent) as temporary_directory:
        copy_log_file(directory / LOG_FILE, copy := Path(temporary_directory, LOG_FILE))
        with closing(LogFile(copy)) as logs:
            if not settings.hash_key and not (directory / HASH_KEY_FILE).exists():
                raise InputError(f"{directory} has no {HASH_KEY_FILE}: set TURNWATCH_HASH_KEY")
            hash_key = local_state.load_hash_key(settings, logs)
            for name, journal in local_state.open_journals(directory, database, logs).items():
                checkpoint = msgspec.msgpack.encode(journal.load_checkpoint())
                archive.writestr(f"checkpoints/{name}", checkpoint)
        archive.write(copy, f"files/{LOG_FILE}")
    for path in directory.iterdir():
        is_key = path.is_file() and path.stat().st_size < _MAX_KEY_FILE_BYTES
        if is_key and path.suffix != ".zip" and path.name not in (*_TRANSIENT_FILES, HASH_KEY_FILE):
            archive.write(path, f"files/{path.name}")
    return hash_key


def _resolve_hash_key(settings: Settings, archive: zipfile.ZipFile, manifest: Manifest) -> str:
    name = f"files/{HASH_KEY_FILE}"
    stored = archive.read(name).decode().strip() if name in archive.namelist() else ""
    key = settings.hash_key.get_secret_value() if settings.hash_key else stored
    if data_dir.compute_secret_digest(key) != manifest.hash_key_digest:
        advice = "unset it" if stored else "set it to the key that was in use"
        raise InputError(f"TURNWATCH_HASH_KEY is not the backup's key: {advice}")
    return key


def _restore_embedded(settings: Settings, archive: zipfile.ZipFile, manifest: Manifest) -> None:
    directory = settings.data_dir
    marker = directory / RESTORE_MARKER_FILE
    with data_dir.lock_directory(directory):
        if (directory / LOG_FILE).exists() and not marker.exists():
            raise InputError(f"{directory} already holds data: move it, or give another --data-dir")
        with local_state.open_clickhouse(settings) as url:
            database = Database(url)
            if not marker.exists():
                _check_empty(database)
            marker.touch()
            _load_tables(settings, database, archive, manifest)
            for path in directory.glob(f"{LOG_FILE}*"):  # of an interrupted restore
                path.unlink()
            for file in zipfile.Path(archive, "files/").iterdir():
                data_dir.write_private_file(directory / file.name, file.read_bytes())
            with closing(LogFile(directory / LOG_FILE)) as logs:
                _restore_journals(settings, database, logs, archive)
        marker.unlink()


def _restore_journals(
    settings: Settings, database: Database, logs: LogFile, archive: zipfile.ZipFile
) -> None:
    journals = local_state.open_journals(settings.data_dir, database, logs)
    inputs: list[CoordinatorInput] = [Started(is_from_backup=True)]
    if "checkpoints/coordinator" in archive.namelist():
        for name, journal in journals.items():
            stored = archive.read(f"checkpoints/{name}")
            offset, state = msgspec.msgpack.decode(stored, type=tuple[int, dict[str, bytes]])
            journal.save_checkpoint(offset, state)
    else:  # a cluster's backup
        inputs += prepare_new_coordinator(database, settings)
    journal = journals["coordinator"]
    last_offset = max(journal.load_checkpoint()[0], -1, *(row[0] for row in journal.read_rows()))
    journal.append(LogRow(last_offset + 1, time.time(), COORDINATOR_LOG.encode(inputs)))


def _restore_cluster(
    settings: Settings, archive: zipfile.ZipFile, manifest: Manifest, hash_key: str
) -> None:
    database = build_cluster_database(settings)
    _check_empty(database)
    with Admin(settings) as admin:
        admin.create_topics()
        is_new = _is_coordinator_new(settings, admin)
    if load_shared_hash_key(settings, hash_key) != hash_key.encode():
        raise InputError("this cluster has another hash key: choose a new `cluster.prefix`")
    _load_tables(settings, database, archive, manifest)
    inputs: list[CoordinatorInput] = [Started(is_from_backup=is_new)]
    if is_new:  # otherwise only ClickHouse was lost, and Kafka's state is the later one
        inputs += prepare_new_coordinator(database, settings)
    publish_blocking(settings, [encode_coordinator_inputs(admin.topics, inputs)])


def _is_coordinator_new(settings: Settings, admin: Admin) -> bool:
    """Whether its log has only ever held what gateways and workers send when they start."""
    topic = admin.topics.coordinator
    [end_offset] = admin.fetch_end_offsets([topic]).values()
    start_records = takewhile(
        lambda record: all(
            isinstance(item, SyncSection) for item in COORDINATOR_LOG.decode(record.value)
        ),
        read_partition(settings, topic),
    )
    return sum(1 for _ in start_records) >= end_offset


def _check_empty(database: Database) -> None:
    """Rows loaded over later ones would bring back erased dialogs."""
    database.create()
    if dumps.list_tables(database):
        raise InputError(
            f"the database {database.name} at {database.address} already has tables: drop it, or "
            "name another in TURNWATCH_CLICKHOUSE"
        )


def _load_tables(
    settings: Settings, database: Database, archive: zipfile.ZipFile, manifest: Manifest
) -> None:
    """Into the schema that they came from, so that later migrations apply to them."""
    migrate(database, settings.retention_days, only=manifest.migrations)
    for table in dumps.list_tables(database):
        if table in manifest.row_counts:
            with archive.open(f"tables/{table}.jsonl") as file:
                dumps.load_table(database, table, file)
    migrate(database, settings.retention_days)
