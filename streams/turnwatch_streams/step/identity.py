"""Which episode an event belongs to, and whether a turn is a retry, a revision or new."""

import zlib
from typing import Literal, NamedTuple

from turnwatch_core.events import Assignment, End, Event, Feedback, Turn
from turnwatch_core.placeholders import strip_ordinals
from turnwatch_core.redaction import could_be_same_text
from turnwatch_streams.step import seen
from turnwatch_streams.step.clocks import (
    MAX_CLOCK_ERROR_SECONDS,
    YEAR_2000,
    is_dated_after,
    is_dated_before,
    is_recorded,
)
from turnwatch_streams.step.seen import UNKNOWN_DIGEST, SeenTurn
from turnwatch_streams.step.state import Episode, LastRequest, Window

_RETRY_SECONDS = 40  # a client's usual timeout of 30 s, and its backoff
_MAX_ID_PREFIX_LENGTH = 240


class Match(NamedTuple):
    """How a turn relates to those that its dialog has had.

    `superseded`: its replacement came first. `reuse`: an ended episode had the id. `conflict`:
    this episode has the id, with other text.
    """

    kind: Literal["new", "retry", "revision", "superseded", "reuse", "conflict"]
    turn_id: str  # under which the turn is stored
    original: SeenTurn | None = None  # of a retry, a revision or a superseded turn


def find_candidates(episodes: list[Episode], event: Event) -> list[Episode]:
    """The episodes that the event may belong to. More than one means that it is ambiguous."""
    bot_id = event.bot_id
    episodes = [
        each
        for each in episodes
        if not each.window.is_placeholder and (not bot_id or each.window.bot_id in (bot_id, None))
    ]
    if len(episodes) <= 1:
        return episodes
    if open_episodes := [each for each in episodes if each.window.closed_at is None]:
        return open_episodes
    named = [each for each in episodes if each.window.bot_id]
    if isinstance(event, Feedback) and len({each.window.bot_id for each in named}) > 1:
        return episodes
    return [max(named if bot_id and named else episodes, key=lambda each: each.window.episode)]


def compute_digest(turn: Turn) -> int:
    content = f"{turn.role} {strip_ordinals(turn.text or '')}".encode(errors="replace")
    return zlib.crc32(content) or UNKNOWN_DIGEST + 1


def match_turn(window: Window, turn: Turn) -> Match:
    entries = seen.find_entries(window.seen, turn.turn_id)
    if not entries:
        return Match("new", turn.turn_id)
    latest, digest = entries[0], compute_digest(turn)
    is_current = latest.episode == window.episode
    is_revisable = is_current or not window.reuses_ids
    has_changed = latest.digest not in (digest, UNKNOWN_DIGEST)
    is_higher = turn.revision > latest.revision and is_revisable
    if is_higher and (has_changed or _has_other_tool_calls(window, turn)):
        return Match("revision", turn.turn_id, latest)
    conflict_id = _get_conflict_id(turn.turn_id, digest)
    for turn_id in (turn.turn_id, conflict_id):
        for entry in seen.find_entries(window.seen, turn_id):
            if entry.digest in (digest, UNKNOWN_DIGEST) and _is_retry(window, turn, entry):
                return Match("retry", turn_id, entry)
    if is_current and _is_masked_differently(window, turn) and _is_retry(window, turn, latest):
        return Match("retry", turn.turn_id, latest)
    if not is_current or opens_episode(window, turn):
        return Match("reuse", turn.turn_id)
    if turn.revision < latest.revision and _is_overtaken_by_revision(window, turn):
        return Match("superseded", turn.turn_id, latest)
    return Match("conflict", conflict_id)


def is_stored_as(turn: Turn, stored_id: str) -> bool:
    return stored_id in (turn.turn_id, _get_conflict_id(turn.turn_id, compute_digest(turn)))


def _get_conflict_id(turn_id: str, digest: int) -> str:
    return f"{turn_id[:_MAX_ID_PREFIX_LENGTH]}~{digest:08x}"


def opens_episode(window: Window, turn: Turn) -> bool:
    closed_at = window.closed_at
    return closed_at is not None and not is_dated_before(turn, window.latest_time, closed_at)


def is_probable_retry(window: Window, turn: Turn, request_digest: int | None) -> bool:
    """Counted from the first request, so that a real loop is not ignored for long."""
    last = window.last_request
    if last is None or last.digest != request_digest or last.source == _get_source(turn):
        return False
    return turn.arrival - last.arrival <= _RETRY_SECONDS


def record_request(window: Window, event: Event, request_digest: int | None = None) -> None:
    """Call it for each event but a retry."""
    if request_digest is not None and isinstance(event, Turn):
        window.last_request = LastRequest(request_digest, _get_source(event), event.arrival)
    elif window.last_request and window.last_request.arrival != event.arrival:
        window.last_request = None


def _get_source(turn: Turn) -> str:
    """The part of a generated `turn_id` that names its request."""
    return turn.turn_id.rpartition("-")[0]


def _has_other_tool_calls(window: Window, turn: Turn) -> bool:
    """Their other fields are masked, so a retry's can differ."""
    statuses = [call.status for call in turn.tool_calls]
    return bool(statuses) and any(
        other.turn_id == turn.turn_id and [call.status for call in other.tool_calls] != statuses
        for other in window.turns
    )


def _is_masked_differently(window: Window, turn: Turn) -> bool:
    """Masking depends on what a gateway has seen of the dialog, so a retry's can differ."""
    return any(
        could_be_same_text(other.text or "", turn.text or "")
        for other in window.turns
        if (other.turn_id, other.role) == (turn.turn_id, turn.role)
    )


def _is_overtaken_by_revision(window: Window, turn: Turn) -> bool:
    """False of a later turn that only reuses the id of a revised one."""
    if turn.timestamp is not None:
        return not is_dated_after(turn, window.latest_time, window.last_arrival)
    return any(
        other.role == turn.role and turn.arrival - other.arrival <= _RETRY_SECONDS
        for other in window.turns
        if other.turn_id == turn.turn_id
    )


def _is_retry(window: Window, turn: Turn, original: SeenTurn) -> bool:
    """Whether a turn with the id and text of `original` is that same turn."""
    if original.episode == window.episode:
        closed_at = window.closed_at
        return closed_at is None or not is_dated_after(turn, window.latest_time, closed_at)
    if turn.timestamp is None:
        return not window.reuses_ids
    return not is_dated_after(turn, window.previous_latest_time, window.episode)


def is_for_previous_episode(feedback: Feedback, episode: Episode) -> bool:
    """True of an `End` that is retried after the next episode has opened."""
    arrived_before = feedback.arrival < episode.decision.status.started_at
    has_previous = episode.window.previous_episode is not None
    return has_previous and (arrived_before or _is_before_first_turn(feedback, episode.window))


def closes_episode(end: End, window: Window) -> bool:
    """False if it ends an earlier conversation with the same id, and the customer has gone on."""
    is_earlier = _is_before_first_turn(end, window) or _is_delayed_end(end, window)
    return window.closed_at is None and not (is_earlier or is_part_of_recording(end, window))


def is_part_of_recording(event: End | Assignment, window: Window) -> bool:
    """True if it belongs to history that was sent under the id of a live dialog."""
    live_turns = [turn for turn in window.turns if not is_recorded(turn)]
    if not live_turns or event.timestamp is None:
        return bool(live_turns) and window.is_last_arrival_recorded
    if window.is_last_arrival_recorded:
        return all(event.timestamp < turn.time for turn in live_turns)
    return is_recorded(event) and all(
        event.timestamp < (turn.timestamp or 0) for turn in live_turns
    )


def _is_delayed_end(end: End, window: Window) -> bool:
    """Whether the customer wrote well after it, even if the dialog's slowest clock dated it."""
    latest = {turn.role: turn for turn in window.turns}
    user_turn = latest.get("user")
    if end.timestamp is None or end.timestamp < YEAR_2000:
        return False
    if user_turn is None or user_turn.timestamp is None or user_turn.arrival == end.arrival:
        return False
    lag_seconds = max(turn.arrival - turn.time for turn in latest.values())
    return user_turn.arrival - (end.timestamp + lag_seconds) > MAX_CLOCK_ERROR_SECONDS


def _is_before_first_turn(feedback: Feedback, window: Window) -> bool:
    if feedback.timestamp is None or not window.turns:
        return False
    return all(
        turn.timestamp is not None and feedback.timestamp < turn.timestamp for turn in window.turns
    )
