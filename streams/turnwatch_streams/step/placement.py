"""Putting turns into a window, and planning the scores that this calls for."""

from msgspec.structs import replace

from turnwatch_core.events import Turn
from turnwatch_core.scoring import ScoreRequest
from turnwatch_streams.step import ordering, seen
from turnwatch_streams.step.identity import compute_digest
from turnwatch_streams.step.plan import Plan, TurnInserted, TurnUnscored
from turnwatch_streams.step.seen import NO_POSITION, SeenTurn
from turnwatch_streams.step.state import Episode, Window


def add_turn(plan: Plan, episode: Episode, turn: Turn, max_wait_seconds: float) -> None:
    window = episode.window
    is_open = window.closed_at is None
    tail = ordering.place_turn(window, turn) if is_open or window.turns else None
    if tail is None and is_open and turn.role != "bot":
        is_history = turn.history or turn.arrival - turn.time > max_wait_seconds
        # Out of order rather than unscored: it may be a request, or a takeover.
        tail = None if is_history else [turn]
    if tail is None:
        add_unscored_turn(plan, episode, turn)
    else:
        _replace_tail(plan, episode, turn, tail, is_revision=False)


def add_unscored_turn(
    plan: Plan, episode: Episode, turn: Turn, *, is_probable_retry: bool = False
) -> None:
    window = episode.window
    _mark_seen(window, turn, window.episode, NO_POSITION)
    transcript = list(window.turns) if is_probable_retry else []
    plan.items.append(
        TurnUnscored(
            episode,
            turn,
            window.episode,
            is_probable_retry=is_probable_retry,
            transcript=transcript,
        )
    )


def add_revision(plan: Plan, episode: Episode, turn: Turn, original: SeenTurn) -> None:
    window = episode.window
    window.latest_time = max(window.latest_time, turn.timestamp or 0)
    is_current = original.episode == window.episode
    if is_current and (tail := ordering.place_revision(window, turn)):
        _replace_tail(plan, episode, turn, tail, is_revision=True)
        return
    _mark_seen(window, turn, original.episode, original.position)
    plan.stale_cache_keys.add(window.key)
    window.ordering += 1
    position = None if original.position == NO_POSITION else original.position
    plan.items.append(TurnUnscored(episode, turn, original.episode, window.ordering + 1, position))


def _replace_tail(
    plan: Plan, episode: Episode, turn: Turn, tail: list[Turn], *, is_revision: bool
) -> None:
    window = episode.window
    old_key = window.key
    first_changed = window.length - len(tail) + (0 if is_revision else 1)
    position = first_changed + (0 if tail[0] is turn else len(tail) - 1)
    if is_revision:  # it keeps the original's timestamp, as it keeps its position
        turn = tail[0] = replace(turn, timestamp=window.turns[position - window.start].timestamp)
    for moved_position, moved in enumerate(tail, first_changed):
        if moved is not turn:
            seen.set_position(window.seen, moved.turn_id, moved_position)
    _mark_seen(window, turn, window.episode, position)
    window.replace_tail(first_changed, tail, position)

    if (key := window.key) != old_key:
        plan.stale_cache_keys.add(old_key)
        plan.rebuilt_turn_count += len(window.turns)
    if window.closed_at is not None:
        plan.stale_cache_keys.add(key)
    if request := plan.requests.get(key):
        request.turns.append(window.turns[-1])
    else:
        turns = list(window.turns)
        request = ScoreRequest(key, window.start, window.before, turns, first_changed)
        plan.requests[key] = request
    plan.items.append(
        TurnInserted(episode, turn, request, position, first_changed, window.length, is_revision)
    )
    window.trim()


def _mark_seen(window: Window, turn: Turn, episode: int, position: int) -> None:
    entry = SeenTurn(compute_digest(turn), turn.revision, episode, position)
    seen.add_entry(window.seen, turn.turn_id, entry)
