"""Recognising old turns that are sent again after the step has forgotten their dialog."""

from collections import defaultdict
from collections.abc import Sequence

from turnwatch_core.errors import UnavailableError
from turnwatch_core.events import Turn, TurnStamps
from turnwatch_core.redaction import could_be_same_text
from turnwatch_storage.database import Database
from turnwatch_storage.erasure import find_erasure_times
from turnwatch_storage.originals import Original, list_originals
from turnwatch_streams.step.erasures import is_erased_by_date

_ROUNDING_SECONDS = 1  # an export may drop the fraction


def stamp_stored_turns(database: Database, turns: Sequence[Turn]) -> None:
    """Set `stored_episode` on the masked `turns` that storage has, or has erased."""
    try:
        found = list_originals(database, turns)
        erasure_times = find_erasure_times(database, {turn.dialog_id for turn in turns})
    except UnavailableError:
        if any(turn.history for turn in turns):
            raise  # history can wait for storage, but a delayed customer cannot
        return
    originals = defaultdict(list)
    for original in found:
        originals[original.dialog_id, original.turn_id].append(original)
    for turn in turns:
        # The step's own record of an erasure is lost with its state, and older releases had none.
        erased_at = erasure_times.get(turn.dialog_id)
        if erased_at and is_erased_by_date(turn, erased_at):
            turn.stamps = TurnStamps(stored_episode=erased_at)
        for original in originals.get((turn.dialog_id, turn.turn_id), ()):
            if _is_same_turn(original, turn):
                turn.stamps = TurnStamps(stored_episode=original.episode)


def _is_same_turn(original: Original, turn: Turn) -> bool:
    if original.bot_id and turn.bot_id and original.bot_id != turn.bot_id:
        return False
    stored_time, time = original.timestamp, turn.timestamp
    if (
        stored_time is not None
        and time is not None
        and abs(stored_time - time) >= _ROUNDING_SECONDS
    ):
        return False
    return original.role == turn.role and could_be_same_text(original.text or "", turn.text or "")
