"""What happens to every event, on every way in, before it is stored or sent on."""

import zlib
from collections import defaultdict
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from turnwatch_core.events import Event, Feedback, Turn, TurnStamps
from turnwatch_core.redaction import Masker, get_public_id, mask_labels, pseudonymise_event
from turnwatch_core.redaction.ids import has_payment_data
from turnwatch_core.return_address import encrypt_address
from turnwatch_core.unwrapping import unwrap_turn


def redact_and_stamp_events(
    events: Sequence[Event],
    arrival: float,
    source: str,
    hash_key: bytes,
    *,
    is_idempotent: bool = False,
    masker: Masker | None = None,
    is_context_current: bool = True,
) -> list[Turn]:
    """Redact and stamp, in place. `source` names this delivery, and so its turns without ids.

    `is_idempotent` says that a retry has the same `source`, so none needs to be guessed at.
    `masker` knows the dialogs' earlier turns; without one, only `events` are the context.
    Returns revisions that mask more of those earlier turns, to be logged after `events`.
    """
    turns = [event for event in events if isinstance(event, Turn)]
    unnamed = [turn for turn in turns if not (turn.turn_id or is_idempotent)]
    for index, event in enumerate(events):
        source_dialog_id = event.dialog_id
        pseudonymise_event(event, hash_key)
        event.arrival = arrival
        if isinstance(event, Turn):
            if not event.final:  # the step ignores it
                event.text, event.tool_calls = None, ()
            unwrap_turn(event)
            is_hashed = event.dialog_id != source_dialog_id
            is_address = is_hashed and not has_payment_data(source_dialog_id)
            address = encrypt_address(source_dialog_id, hash_key) if is_address else None
            event.stamps = TurnStamps(address) if address else None
            event.turn_id = event.turn_id or f"{source}-{index}"
        else:
            event.bot_id = event.bot_id and get_public_id(event.bot_id, hash_key)
        if isinstance(event, Feedback):
            event.ordinal = index
            mask_labels(event)
    revisions = (masker or Masker()).mask_turns(turns, is_context_current)
    _stamp_request_digests(unnamed)
    return revisions


def select_old_turns(events: Sequence[Event], forgotten_before: float) -> list[Turn]:
    """Those to look up in storage. Call it before stamping, which gives every turn an id."""
    return [
        event
        for event in events
        if isinstance(event, Turn)
        and event.turn_id
        and (event.history or (event.timestamp or forgotten_before) < forgotten_before)
    ]


def _stamp_request_digests(turns: Sequence[Turn]) -> None:
    """One digest for each dialog, over its masked turns that came without a `turn_id`."""
    digests: dict[str, int] = defaultdict(int)
    for turn in turns:
        content = msgspec.json.encode(replace(turn, turn_id="", arrival=0, stamps=None))
        digests[turn.dialog_id] = zlib.crc32(content, digests[turn.dialog_id])
    for turn in turns:
        address = turn.stamps.return_address if turn.stamps else None
        turn.stamps = TurnStamps(address, digests[turn.dialog_id])
