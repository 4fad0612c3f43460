"""Ingesting events and executing commands, in either runtime."""

import asyncio
import hashlib
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random
from typing import TYPE_CHECKING

from turnwatch.services.commands import execute_command
from turnwatch.services.sections import SectionStore
from turnwatch.services.stored_turns import stamp_stored_turns
from turnwatch_core.bot_limits import BotLimit, enforce_bot_limit
from turnwatch_core.events import Event, Turn
from turnwatch_core.ingress import redact_and_stamp_events, select_old_turns
from turnwatch_core.messages import CoordinatorCommand, Erase, HandOff
from turnwatch_core.records import Action
from turnwatch_core.redaction import Masker, get_public_id
from turnwatch_core.settings import Settings
from turnwatch_storage.journal import LogFile
from turnwatch_storage.queries import Queries
from turnwatch_streams import metrics
from turnwatch_streams.runtime.protocols import Runtime

if TYPE_CHECKING:  # the embedded runtime loads no Kafka client
    from turnwatch_streams.runtime.cluster.follower import DialogLogFollower

_MAX_INLINE_EVENTS, _MAX_INLINE_CHARACTERS = 100, 5000
_REDACTION_EXECUTOR = ThreadPoolExecutor(
    1
)  # its own, so that large bodies leave the pipeline its threads
_RANDOM = Random()  # asking the system each time would give up the GIL


@dataclass
class Gateway:
    settings: Settings
    runtime: Runtime
    queries: Queries
    api_token: str
    hash_key: bytes
    sections: SectionStore = field(kw_only=True)
    logs: LogFile | None = None  # the embedded runtime's
    simulated: bool = False
    masker: Masker = field(default_factory=Masker)
    follower: "DialogLogFollower | None" = None  # in a cluster, it keeps `masker` current
    bots: BotLimit = None

    def limit_to_bots(self, bot_ids: Iterable[str]) -> "Gateway":
        """A view of this gateway that stores and reads only these bots' dialogs."""
        bots = frozenset(map(self.get_public_id, bot_ids))
        queries = copy(self.queries)
        queries.database = queries.database.limit_to_bots(bots)
        return replace(self, queries=queries, bots=bots)

    def get_public_id(self, raw_id: str) -> str:
        return get_public_id(raw_id, self.hash_key)

    async def ingest(self, events: Sequence[Event], idempotency_key: str | None = None) -> None:
        """Return once the events are durable. They are redacted and stamped in place."""
        if self.bots is not None:
            for event in events:
                enforce_bot_limit(event, self.bots, self.hash_key)
        is_context_current = await self.follower.catch_up() if self.follower else True
        now = time.time()
        old_turns = select_old_turns(events, now - self.settings.remember_seconds)
        redact = partial(
            redact_and_stamp_events,
            events,
            now,
            _create_source(idempotency_key),
            self.hash_key,
            is_idempotent=bool(idempotency_key),
            masker=self.masker,
            is_context_current=is_context_current,
        )
        is_inline = _can_redact_inline(events)
        if is_inline:
            revisions = redact()
        else:
            revisions = await asyncio.wrap_future(_REDACTION_EXECUTOR.submit(redact))
        inputs = [*events, *revisions]
        if old_turns:
            await asyncio.to_thread(stamp_stored_turns, self.queries.database, old_turns)
        if old_turns or not is_inline:
            arrival = time.time()  # again, or a tick could have overtaken it
            for event in inputs:
                event.arrival = arrival
        await self.runtime.submit(inputs)
        metrics.ACCEPTED.inc(len(events))

    async def execute_command(self, command: CoordinatorCommand | HandOff | Erase) -> Action:
        return await execute_command(self.runtime, command)


def _create_source(idempotency_key: str | None) -> str:
    """The prefix of the ids that a request's turns get if they have none."""
    if idempotency_key:
        return hashlib.sha256(idempotency_key.encode()).hexdigest()[:16]
    return f"{_RANDOM.getrandbits(64):016x}"


def _can_redact_inline(events: Sequence[Event]) -> bool:
    """Whether redaction is quick enough for the event loop, where it blocks other requests."""
    texts = (event.text or "" for event in events if isinstance(event, Turn))
    return len(events) <= _MAX_INLINE_EVENTS and sum(map(len, texts)) <= _MAX_INLINE_CHARACTERS
