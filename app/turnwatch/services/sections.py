"""A gateway's copy of the settings that change while Turnwatch runs."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from turnwatch.services.commands import execute_command
from turnwatch_core.access import SIGN_OUTS, TOKENS
from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.messages import SetSection, SyncSection
from turnwatch_core.records import Action, Record, SectionRevision
from turnwatch_core.sections import NOTIFICATIONS, POLICY, Owner, SectionType
from turnwatch_core.settings import Settings
from turnwatch_storage.database import Database
from turnwatch_storage.sections import list_current_sections
from turnwatch_streams.runtime.protocols import Runtime
from turnwatch_streams.runtime.scheduling import retry_until_available

log = logging.getLogger(__name__)

SECTION_TYPES: tuple[SectionType[Any], ...] = (POLICY, TOKENS, SIGN_OUTS, NOTIFICATIONS)

_START_TIMEOUT_SECONDS = 3
_LOAD_RETRY_SECONDS = 2
_MAX_UPDATE_ATTEMPTS = 5
_T = TypeVar("_T")


def build_sync_inputs(settings: Settings, hash_key: bytes, process: Owner) -> list[SyncSection]:
    """What a starting process tells the coordinator. An embedded one owns every section."""
    return [
        SyncSection(one.name, one.encode(one.read_file(settings), hash_key), one.merges_entries)
        if one.owner == process or not settings.kafka
        else SyncSection(one.name)
        for one in SECTION_TYPES
    ]


class SectionStore:
    """It follows the coordinator's records. The table only bridges a start without workers."""

    def __init__(
        self, settings: Settings, runtime: Runtime, database: Database, hash_key: bytes
    ) -> None:
        self._settings = settings
        self._runtime = runtime
        self._database = database
        self._hash_key = hash_key
        self._revisions: dict[str, SectionRevision] = {}
        self._decoded: dict[str, tuple[str, Any]] = {}  # by section: its JSON and its value
        self._has_read_table = False
        self._unsynced = {section_type.name for section_type in SECTION_TYPES}
        self._is_synced = asyncio.Event()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        inputs = build_sync_inputs(self._settings, self._hash_key, "gateway")
        with self._runtime.settings_feed.subscribe(self._apply_records):
            async with asyncio.TaskGroup() as group:
                sync = retry_until_available(lambda: self._runtime.submit_to_coordinator(inputs))
                tasks = [group.create_task(sync), group.create_task(self._read_table())]
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._is_synced.wait(), _START_TIMEOUT_SECONDS)
                yield
                for task in tasks:
                    task.cancel()

    def is_loaded(self, section_type: SectionType[Any]) -> bool:
        """False while `get_value` can return only the settings file's value."""
        return self._has_read_table or section_type.name in self._revisions

    def get_revision(self, section_type: SectionType[Any]) -> SectionRevision:
        if revision := self._revisions.get(section_type.name):
            return revision
        raise UnavailableError(f"the {section_type.name} has not been loaded: no worker answers")

    def get_value(self, section_type: SectionType[_T]) -> _T:
        revision = self._revisions.get(section_type.name)
        encoded = revision.value if revision else ""
        cached: tuple[str, _T] | None = self._decoded.get(section_type.name)
        if cached is None or cached[0] != encoded:
            cached = encoded, self._decode_value(section_type, encoded)
            self._decoded[section_type.name] = cached
        return cached[1]

    async def update_value(
        self,
        section_type: SectionType[_T],
        update: Callable[[_T], _T],
        command_fields: Mapping[str, Any],
        base_version: int | None = None,
        restored_version: int | None = None,
    ) -> Action:
        """Without `base_version`, a conflict applies `update` again, to the newer value."""
        for _ in range(_MAX_UPDATE_ATTEMPTS):
            version = self.get_revision(section_type).version
            command = SetSection(
                section_type.name,
                section_type.encode(update(self.get_value(section_type)), self._hash_key),
                version if base_version is None else base_version,
                restored_version,
                **command_fields,
            )
            action = await execute_command(self._runtime, command)
            if not action.refusal or base_version is not None:
                break
            command_fields = {**command_fields, "action_id": uuid.uuid4().hex}
        return action

    def _decode_value(self, section_type: SectionType[_T], encoded: str) -> _T:
        if encoded:
            try:
                return section_type.decode(encoded, self._hash_key)
            except InputError as error:
                log.error("Using the settings file's %s, because %s", section_type.name, error)
        return section_type.normalise(section_type.read_file(self._settings), self._hash_key)

    def _apply_records(self, records: Sequence[Record]) -> None:
        for record in records:
            if isinstance(record, SectionRevision):
                self._add_revision(record)
                self._unsynced.discard(record.section)
                if not self._unsynced:
                    self._is_synced.set()

    def _add_revision(self, revision: SectionRevision) -> None:
        known = self._revisions.get(revision.section)
        if known is None or revision.revision > known.revision:
            self._revisions[revision.section] = revision

    async def _read_table(self) -> None:
        while self._unsynced and not self._has_read_table:
            try:
                for revision in await asyncio.to_thread(list_current_sections, self._database):
                    self._add_revision(revision)
                self._has_read_table = True
            except UnavailableError:
                await asyncio.sleep(_LOAD_RETRY_SECONDS)
