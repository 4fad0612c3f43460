"""The embedded system, assembled: one process and its data directory."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import msgspec
from pydantic import SecretStr

from turnwatch.bootstrap import local_state, wiring
from turnwatch.services.gateway import Gateway
from turnwatch.services.sections import SectionStore
from turnwatch_core import data_dir
from turnwatch_core.redaction import Masker
from turnwatch_core.settings import Settings
from turnwatch_storage.database import Database
from turnwatch_storage.journal import LogFile, TableJournal
from turnwatch_storage.queries import Queries
from turnwatch_storage.recent_turns import list_recent_turns
from turnwatch_storage.schema import migrate
from turnwatch_storage.spill_file import SpillFile
from turnwatch_storage.writer import Writer
from turnwatch_streams.delivery.addressing import add_addressing
from turnwatch_streams.machine import STEP_LOG
from turnwatch_streams.runtime.embedded import EmbeddedRuntime


@contextmanager
def open_embedded_gateway(settings: Settings) -> Iterator[Gateway]:
    directory = settings.data_dir
    with data_dir.lock_directory(directory), ExitStack() as stack:
        local_state.check_restore_finished(directory)
        destinations = wiring.build_destinations(settings)
        scorer = wiring.build_scorer(settings)
        url = stack.enter_context(local_state.open_clickhouse(settings))
        database = Database(url)
        migrate(database, settings.retention_days)

        logs = stack.enter_context(closing(LogFile(directory / local_state.LOG_FILE)))
        hash_key = local_state.load_hash_key(settings, logs)
        journals = local_state.open_journals(directory, database, logs)
        masker = _restore_masker(settings, database, journals["dialogs"])
        spill_file = stack.enter_context(closing(SpillFile(directory / local_state.SPILL_FILE)))
        destinations.append(wiring.build_notification_destination(settings, url, hash_key))
        runtime = EmbeddedRuntime(
            settings,
            wiring.build_step(settings, scorer, hash_key, spill_file),
            wiring.build_model_loader(settings, url),
            wiring.build_coordinator(settings, hash_key),
            add_addressing(destinations, hash_key),
            Writer(database),
            journals.__getitem__,
        )
        queries = Queries(database, settings.idle_seconds)
        token = _resolve_secret(settings.api_token, directory / "token")
        sections = SectionStore(settings, runtime, database, hash_key)
        yield Gateway(
            settings, runtime, queries, token, hash_key, logs, masker=masker, sections=sections
        )


def _restore_masker(settings: Settings, database: Database, journal: TableJournal) -> Masker:
    """Every accepted turn is in storage or still in the log, so no question is forgotten."""
    logged: list[object] = []
    for row in journal.read_rows():
        with suppress(msgspec.DecodeError):  # the runtime reports a damaged entry
            logged += STEP_LOG.decode(row.payload)
    masker = Masker.from_settings(settings)
    masker.restore(list_recent_turns(database, time.time() - settings.idle_seconds), logged)
    return masker


def _resolve_secret(configured: SecretStr | None, path: Path) -> str:
    return configured.get_secret_value() if configured else data_dir.load_or_create_secret(path)
