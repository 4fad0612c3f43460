"""A thread that resumes after a long pause, when only storage may still have its turns."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy

from turnwatch.services.gateway import Gateway
from turnwatch_core.connectors.history import select_new_turns
from turnwatch_core.errors import UnavailableError
from turnwatch_core.events import Turn
from turnwatch_core.ingress import redact_and_stamp_events

_TIMEOUT_SECONDS = 0.25
_EXECUTOR = ThreadPoolExecutor(4)  # its own, so that a hung ClickHouse blocks no other work


async def drop_stored_turns(gateway: Gateway, history: list[Turn]) -> list[Turn]:
    """`history` after the last closed episode's turns, or whole if storage is slow or down."""
    stored: list[Turn] = []
    if _may_be_resumed(gateway, history):
        with suppress(TimeoutError, UnavailableError):
            lookup = _EXECUTOR.submit(_load_closed_transcript, gateway, history[0])
            stored = await asyncio.wait_for(asyncio.wrap_future(lookup), _TIMEOUT_SECONDS)
    if not stored:
        return history
    masked = [copy(turn) for turn in history]
    await asyncio.to_thread(redact_and_stamp_events, masked, 0, "", gateway.hash_key)
    new_turns = await asyncio.to_thread(select_new_turns, stored, masked)
    remaining = history[len(history) - len(new_turns) :]
    for turn, new_turn in zip(remaining, new_turns, strict=True):
        turn.turn_id = new_turn.turn_id
    return remaining


def _may_be_resumed(gateway: Gateway, history: list[Turn]) -> bool:
    """False for a dialog's first exchange, and for a recent dialog, which the step aligns."""
    if sum(turn.role == "user" for turn in history) < 2:
        return False
    last_arrival = gateway.masker.get_last_arrival(gateway.get_public_id(history[0].dialog_id))
    return time.time() - last_arrival > gateway.settings.remember_seconds


def _load_closed_transcript(gateway: Gateway, turn: Turn) -> list[Turn]:
    dialog_id = gateway.get_public_id(turn.dialog_id)
    status = gateway.queries.get_dialog(
        dialog_id, None, turn.bot_id and gateway.get_public_id(turn.bot_id)
    )
    if status is None or status.state != "closed":
        return []
    rows = gateway.queries.get_transcript(dialog_id, status.episode)
    return [
        Turn(dialog_id, row["role"], row.get("text"), row["turn_id"], resent=True) for row in rows
    ]
