"""Finding, exporting and erasing dialogs. An erasure returns only once they are gone."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from msgspec import Struct

from turnwatch.services.gateway import Gateway
from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.events import Id
from turnwatch_core.messages import Erase
from turnwatch_core.records import Action
from turnwatch_core.redaction import (
    compute_pseudonym,
    get_customer_pseudonym,
    is_pseudonym,
    list_spellings,
)
from turnwatch_storage import subjects
from turnwatch_storage.erasure import has_stored_actions, purge_journal
from turnwatch_storage.subjects import OtherBots
from turnwatch_streams.step.erasures import hash_turn_id

_ERASURE_TIMEOUT_SECONDS = 50
_POLL_INTERVAL_SECONDS = 0.5
_COMMAND_BATCH_SIZE = 500
_NOTHING_FOUND = "nothing is stored under this id"


class Subject(Struct, forbid_unknown_fields=True):  # or an ignored `dry_run` would erase
    dialog_id: Id | None = None
    customer_id: Id | None = None
    bot_id: Id | None = None

    def __post_init__(self) -> None:
        if bool(self.dialog_id) == bool(self.customer_id):
            raise ValueError("give either `dialog_id` or `customer_id`")
        if self.bot_id and not self.dialog_id:
            raise ValueError("`bot_id` needs `dialog_id`")


class CustomerExport(Struct):
    dialog_ids: list[str]
    tables: dict[str, list[dict[str, Any]]]


async def erase_subject(gateway: Gateway, subject: Subject, actor: str) -> list[str]:
    """Returns the public ids of the dialogs that were found."""
    async with _limit_duration(gateway):
        dialogs = await _find_dialogs(gateway, subject)
        if not dialogs:
            await _record_action(gateway, "erase", subject, actor, _NOTHING_FOUND)
        # Even then the journal is purged: this may repeat a request that timed out.
        await _erase_dialogs(gateway, dialogs, actor)
    return list(dialogs)


async def preview_erasure(gateway: Gateway, subject: Subject) -> list[str]:
    async with _limit_duration(gateway):
        return list(await _find_dialogs(gateway, subject))


async def export_customer(gateway: Gateway, customer_id: str, actor: str) -> CustomerExport:
    subject = Subject(customer_id=customer_id)
    async with _limit_duration(gateway):
        dialogs = await _find_dialogs(gateway, subject)
    refusal = None if dialogs else _NOTHING_FOUND
    await _record_action(gateway, "export_customer", subject, actor, refusal)
    tables = await asyncio.to_thread(subjects.export_dialogs, gateway.queries.database, dialogs)
    return CustomerExport(list(dialogs), tables)


async def _find_dialogs(gateway: Gateway, subject: Subject) -> OtherBots:
    """By the id of each of the subject's dialogs, the other bots that use that id."""
    await gateway.runtime.wait_until_stored()  # or the look-up would miss accepted turns
    find = _find_customer_dialogs if subject.customer_id else _find_named_dialogs
    return await asyncio.to_thread(find, gateway, subject)


def _find_customer_dialogs(gateway: Gateway, subject: Subject) -> OtherBots:
    database, spellings = gateway.queries.database, list_spellings(subject.customer_id or "")
    pseudonyms = {compute_pseudonym(spelling, gateway.hash_key) for spelling in spellings}
    dialog_ids = subjects.list_customer_dialogs(database, pseudonyms)
    return subjects.find_other_bots(database, dialog_ids, pseudonyms)


def _find_named_dialogs(gateway: Gateway, subject: Subject) -> OtherBots:
    database, dialog_id = gateway.queries.database, subject.dialog_id or ""
    # Only hashes: a spelling that is stored as it is could be another dialog's counter.
    hashes = list(filter(is_pseudonym, map(gateway.get_public_id, list_spellings(dialog_id))))
    dialog_ids = subjects.list_stored_dialogs(database, {gateway.get_public_id(dialog_id), *hashes})
    dialogs = subjects.find_other_bots(database, dialog_ids, ())
    if subject.bot_id:
        bot_id = gateway.get_public_id(subject.bot_id)
        return {key: bots for key, bots in dialogs.items() if bots.pop(bot_id, None)}
    for key, bots in dialogs.items():
        if len(bots) > 1 and not is_pseudonym(key):  # a hashed id is one person, on any bot
            names = ", ".join(sorted(bots))
            raise InputError(f"several bots have such a dialog; add `bot_id`, one of: {names}")
    return {key: {} for key in dialogs}


async def _record_action(
    gateway: Gateway, kind: str, subject: Subject, actor: str, refusal: str | None
) -> None:
    """For requests that send the pipeline no command, and so get no `Action` from it."""
    dialog_id, detail = subject.dialog_id and gateway.get_public_id(subject.dialog_id), {}
    if subject.customer_id:
        detail["customer_id"] = get_customer_pseudonym(subject.customer_id, gateway.hash_key)
    action = Action(uuid.uuid4().hex, time.time(), actor, kind, dialog_id, detail, refusal)
    await asyncio.to_thread(gateway.queries.database.insert, "actions", [action])


async def _erase_dialogs(gateway: Gateway, dialogs: OtherBots, actor: str) -> None:
    database, dialog_ids = gateway.queries.database, list(dialogs)
    for start in range(0, len(dialog_ids), _COMMAND_BATCH_SIZE):
        batch = dialog_ids[start : start + _COMMAND_BATCH_SIZE]
        turn_ids = await asyncio.to_thread(subjects.list_turn_ids, database, batch)
        commands = [
            Erase(
                dialog_id,
                time.time(),
                list(map(hash_turn_id, turn_ids.get(dialog_id, ()))),
                spared=dialogs[dialog_id],
                action_id=uuid.uuid4().hex,
                actor=actor,
            )
            for dialog_id in batch
        ]
        await gateway.runtime.submit(commands)
        gateway.masker.apply_accepted(commands)
        action_ids = [command.action_id for command in commands]
        await _wait_until(partial(has_stored_actions, database, action_ids))
    # Another sink may have inserted rows meanwhile. It deletes them before it commits.
    await gateway.runtime.wait_until_stored()
    await _wait_until(partial(purge_journal, database, gateway.logs))


@asynccontextmanager
async def _limit_duration(gateway: Gateway) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_ERASURE_TIMEOUT_SECONDS):
            yield
    except TimeoutError:
        summary = f"the request is not finished after {_ERASURE_TIMEOUT_SECONDS} s, so repeat it"
        raise UnavailableError("; ".join([summary, *gateway.runtime.get_problems()])) from None


async def _wait_until(predicate: Callable[[], bool]) -> None:
    while not await asyncio.to_thread(predicate):
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
