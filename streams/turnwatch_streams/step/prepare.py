"""The first half of the step: update the windows, and say which turns need scores."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from turnwatch_core.events import Assignment, End, Event, Feedback, Turn, TurnStamps
from turnwatch_core.messages import (
    DataProblem,
    DialogInput,
    Entry,
    Erase,
    HandOff,
    ModelLoaded,
    NeedUpdate,
    ProblemKind,
    StepInput,
    Tick,
)
from turnwatch_core.records import BotCalibration, SectionRevision, Serving, WatchLists
from turnwatch_core.scoring import ScoreRequest
from turnwatch_core.settings import Settings
from turnwatch_core.tallies import Tallies
from turnwatch_streams.step import identity, placement
from turnwatch_streams.step.clocks import MAX_CLOCK_ERROR_SECONDS, is_recorded
from turnwatch_streams.step.erasures import Tombstones
from turnwatch_streams.step.plan import (
    AgentAssigned,
    EventRejected,
    FeedbackReceived,
    HandoffCommanded,
    LateFeedbackReceived,
    NeedUpdated,
    Plan,
    TurnProbed,
    TurnRepeated,
)
from turnwatch_streams.step.resent import drop_repeated_history
from turnwatch_streams.step.state import Episode, Window
from turnwatch_streams.step.store import EpisodeStore

_MAX_REBUILT_TURNS = 8192  # in one plan, which bounds the model's memory
_NO_STAMPS = TurnStamps()
_AMBIGUOUS_REASON = "several bots have a dialog with this `dialog_id`, and `bot_id` is missing"
_SUPERSEDED_REASON = "a turn with this `turn_id` and a higher `revision` arrived first"


class Planner:
    def __init__(self, settings: Settings, store: EpisodeStore, tombstones: Tombstones) -> None:
        self._store = store
        self._tombstones = tombstones
        self._max_wait_seconds = max(settings.routing.max_wait_seconds.values())
        self._plan = Plan()

    def prepare(self, entries: Sequence[Entry[StepInput]]) -> Iterator[Plan]:
        """Usually one plan. Each must be decided before the next is taken."""
        for entry in entries:
            yield from self._apply_entry(entry)
        yield self._take_plan()

    def _apply_entry(self, entry: Entry[StepInput]) -> Iterator[Plan]:
        store, changed_ids = self._store, []
        for item in drop_repeated_history(entry.inputs, self._find_window):
            # Only now: a resent history's turns get their ids from the comparison.
            if not self._tombstones.admit_input(item, entry.offset):
                continue
            if isinstance(
                item, (Serving, BotCalibration, WatchLists, SectionRevision, ModelLoaded)
            ):
                continue
            is_full = self._plan.rebuilt_turn_count > _MAX_REBUILT_TURNS
            if is_full or _get_input_time(item) >= self._plan.decide_by:
                yield self._take_plan()
            if isinstance(item, Tick):
                changed_ids += store.fire_timers(self._plan, item.now)
            elif self._is_due(item, entry.offset):
                yield from self._apply_input(item)
                changed_ids.append(item.dialog_id)
                idle_at = store.schedule_timer(item.dialog_id)
                self._plan.decide_by = min(self._plan.decide_by, idle_at)
        if store.capacity.is_scan_due(store.open_count):
            yield self._take_plan()  # so that this entry's requests for a person are known
            changed_ids += store.close_idlest_episodes(self._plan, entry.at)
        store.mark_changed(changed_ids + store.forget_excess_dialogs(), entry.offset)

    def _find_window(self, turn: Turn) -> Window | None:
        candidates = identity.find_candidates(self._store.get_episodes(turn.dialog_id), turn)
        return candidates[0].window if len(candidates) == 1 else None

    def _take_plan(self) -> Plan:
        plan, self._plan = self._plan, Plan()
        return plan

    def _is_due(self, item: DialogInput | NeedUpdate, offset: int) -> bool:
        """False if restored state reflects the input, or if it is meant for another log."""
        if dialog := self._store.dialogs.get(item.dialog_id):
            return dialog.offset < offset
        return not isinstance(item, NeedUpdate)

    def _apply_input(self, item: DialogInput | NeedUpdate) -> Iterator[Plan]:
        if isinstance(item, NeedUpdate):
            # It expires nothing: the coordinator's clock may be ahead of the events in this log.
            self._apply_need_update(item)
            return
        self._store.expire_dialog(self._plan, item.dialog_id, item.arrival)
        if isinstance(item, HandOff):
            episode = self._store.find_open_episode(item.dialog_id, item.episode)
            transcript = list(episode.window.turns) if episode else []
            self._plan.items.append(HandoffCommanded(episode, item, transcript))
        elif isinstance(item, Erase):
            self._store.erase_dialog(self._plan, item)
        else:
            yield from self._apply_event(item)

    def _apply_need_update(self, update: NeedUpdate) -> None:
        if episode := self._store.find_open_episode(update.dialog_id, update.episode):
            if update.transferred_at is not None:
                self._store.restart_idle_time(episode.window, update.transferred_at)
            self._plan.items.append(NeedUpdated(episode, update))

    def _apply_event(self, event: Event) -> Iterator[Plan]:
        stamps = _NO_STAMPS
        if isinstance(event, Turn) and event.stamps:
            stamps, event = event.stamps, replace(event, stamps=None)
        candidates = identity.find_candidates(self._store.get_episodes(event.dialog_id), event)
        if len(candidates) > 1:
            self._plan.items.append(EventRejected(event, _AMBIGUOUS_REASON))
            self._report_problem("ambiguous_id", event.dialog_id, None)
            return
        episode = candidates[0] if candidates else None
        match event:
            case Turn(final=True):
                yield from self._apply_turn(episode, event, stamps)
            case Feedback():
                self._apply_feedback(episode, event)
            case Assignment() if episode and episode.window.closed_at is None:
                self._apply_assignment(episode, event)

    def _apply_assignment(self, episode: Episode, assignment: Assignment) -> None:
        if not identity.is_part_of_recording(assignment, window := episode.window):
            window.last_arrival = max(window.last_arrival, assignment.arrival)
            self._plan.items.append(AgentAssigned(episode, assignment))

    def _apply_turn(
        self, episode: Episode | None, turn: Turn, stamps: TurnStamps
    ) -> Iterator[Plan]:
        kind, turn_id, original = (
            identity.match_turn(episode.window, turn) if episode else ("new", turn.turn_id, None)
        )
        if turn_id != turn.turn_id:
            turn = replace(turn, turn_id=turn_id)
        if episode and original and kind == "revision":
            placement.add_revision(self._plan, episode, turn, original)
        elif number := original.episode if original else stamps.stored_episode:
            self._plan.items.append(TurnRepeated(episode, turn, number))
            if kind == "superseded":  # without its text, which the revision may have masked
                emptied = replace(turn, text=None, tool_calls=())
                self._plan.items.append(EventRejected(emptied, _SUPERSEDED_REASON))
        elif episode and identity.is_probable_retry(episode.window, turn, stamps.request_digest):
            placement.add_unscored_turn(self._plan, episode, turn, is_probable_retry=True)
        else:
            if episode is None or identity.opens_episode(episode.window, turn):
                episode = self._store.open_episode(turn, previous=episode)
            elif _is_overtaken_by_end(episode.window, turn):
                probe = self._probe_turn(episode, turn)
                yield self._take_plan()
                if probe.is_request:
                    episode, turn = self._store.open_episode(turn, previous=episode), probe.turn
            episode.window.reuses_ids |= kind == "reuse"
            self._add_turn(episode, turn, stamps)
            if kind == "conflict":
                self._report_problem("reused_turn_id", turn.dialog_id, episode.window.bot_id)

    def _probe_turn(self, episode: Episode, turn: Turn) -> TurnProbed:
        key = turn.dialog_id, -episode.window.episode, 0
        probe = TurnProbed(episode, turn, ScoreRequest(key, 0, Tallies(), [turn], 0))
        self._plan.requests[key] = probe.request
        self._plan.stale_cache_keys.add(key)
        self._plan.items.append(probe)
        return probe

    def _add_turn(self, episode: Episode, turn: Turn, stamps: TurnStamps) -> None:
        window = episode.window
        window.bot_id = window.bot_id or turn.bot_id or None
        window.return_address = window.return_address or stamps.return_address
        window.last_arrival = max(window.last_arrival, turn.arrival)
        window.is_last_arrival_recorded = is_recorded(turn)
        self._store.capacity.count_text(turn.text)
        identity.record_request(window, turn, stamps.request_digest)
        had_clock_offset = window.has_clock_offset
        placement.add_turn(self._plan, episode, turn, self._max_wait_seconds)
        if window.has_clock_offset and not had_clock_offset:
            self._report_problem("clock_offset", turn.dialog_id, window.bot_id)

    def _report_problem(self, kind: ProblemKind, dialog_id: str, bot_id: str | None) -> None:
        self._plan.items.append(DataProblem(kind, dialog_id, bot_id))

    def _apply_feedback(self, episode: Episode | None, feedback: Feedback) -> None:
        if episode is None or identity.is_for_previous_episode(feedback, episode):
            number = episode.window.previous_episode if episode else None
            self._plan.items.append(LateFeedbackReceived(number, feedback))
            return
        window = episode.window
        tallies = window.compute_tallies(window.length)
        self._plan.items.append(FeedbackReceived(episode, feedback, tallies))
        if isinstance(feedback, End) and identity.closes_episode(feedback, window):
            self._store.close_episode(self._plan, episode, feedback.arrival, "end")
            window.latest_time = max(window.latest_time, feedback.timestamp or 0)
            identity.record_request(window, feedback)


def _get_input_time(item: DialogInput | Tick | NeedUpdate) -> float:
    """The time up to which the input expires episodes."""
    if isinstance(item, NeedUpdate):
        return -math.inf
    return item.now if isinstance(item, Tick) else item.arrival


def _is_overtaken_by_end(window: Window, turn: Turn) -> bool:
    """True of a customer's turn that is dated just before the end, and did not come with it."""
    if window.closed_at is None or turn.role != "user" or turn.history:
        return False
    is_recent = window.latest_time - turn.time <= MAX_CLOCK_ERROR_SECONDS
    return is_recent and turn.arrival > window.closed_at
