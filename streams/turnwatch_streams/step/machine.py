"""The fold that every runtime and every offline command shares: prepare, score, decide."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from turnwatch_core.isolation import score_in_isolation
from turnwatch_core.records import StoredModel
from turnwatch_core.scoring import CacheKey, Prediction, ScoreFunction, Scorer, ScoreRequest
from turnwatch_core.settings import Settings
from turnwatch_streams.machine import Output
from turnwatch_streams.step.calibrations import KEY_PREFIX, BotTimelines, Calibrations
from turnwatch_streams.step.capacity import Capacity
from turnwatch_streams.step.decide import Decider
from turnwatch_streams.step.erasures import TOMBSTONE_PREFIX, Tombstones
from turnwatch_streams.step.plan import Plan
from turnwatch_streams.step.prepare import Planner
from turnwatch_streams.step.state import DIALOG_STATE
from turnwatch_streams.step.store import EpisodeStore
from turnwatch_streams.step.table import BlobStore
from turnwatch_streams.step.timeline import TIMELINE, Entries, ModelChange, ModelTimeline

_TIMELINE_KEY = "\tserving"  # no dialog id holds a control character


class DialogStep:
    """A `Machine` over the dialogs of one log. `scorer` serves until another is promoted.

    It loads no model itself: a runtime calls `add_scorer` for each of `get_missing_models`.
    `blobs` holds the least recently used dialogs, by default in memory.
    """

    def __init__(self, scorer: Scorer, settings: Settings, blobs: BlobStore | None = None) -> None:
        self._tombstones = Tombstones()
        self._store = EpisodeStore(settings, blobs)
        self._planner = Planner(settings, self._store, self._tombstones)
        self._decider = Decider(settings)
        self._timeline = ModelTimeline()
        self._has_timeline_changed = False
        self._scorers: dict[StoredModel | None, Scorer] = {None: scorer}
        self._scorer = scorer
        self._calibrations = Calibrations(BotTimelines())

    @property
    def next_tick_at(self) -> float:
        return self._store.next_tick_at

    @property
    def open_dialogs(self) -> int:
        return self._store.open_count

    @property
    def capacity(self) -> Capacity:
        return self._store.capacity

    @property
    def pending_model(self) -> StoredModel | None:
        """A promoted model that waits for its `ModelLoaded`."""
        return self._timeline.pending_model

    def limit_unpacked_dialogs(self, max_count: int) -> None:
        self._store.dialogs.max_unpacked_count = max_count

    def has_dialog(self, dialog_id: str) -> bool:
        return dialog_id in self._store.dialogs

    def get_missing_models(self, entries: Entries) -> set[StoredModel]:
        required = self._timeline.get_required_models(entries)
        return {model for model in required if model not in self._scorers}

    def add_scorer(self, model: StoredModel, scorer: Scorer) -> None:
        self._scorers[model] = scorer

    def restore(self, state: Mapping[str, bytes]) -> None:
        for key, stored in state.items():
            if key == _TIMELINE_KEY:
                self._timeline = TIMELINE.decode(stored)
            elif key.startswith(TOMBSTONE_PREFIX):
                self._tombstones.restore(key, stored)
            elif key.startswith(KEY_PREFIX):
                self._calibrations.bots.restore(key, stored)
            else:
                self._store.restore_dialog(key, DIALOG_STATE.decode(stored))

    def apply(self, entries: Entries) -> Output:
        return apply_together([(self, entries)])[0]

    def collect_changes(self) -> dict[str, bytes | None]:
        keys, self._store.changed = self._store.changed, set()
        dialogs = self._store.dialogs
        changes = {
            key: DIALOG_STATE.encode(dialogs[key]) if key in dialogs else None for key in keys
        }
        if self._has_timeline_changed:
            changes[_TIMELINE_KEY] = TIMELINE.encode(self._timeline)
            self._has_timeline_changed = False
        changes |= self._tombstones.collect_changes()
        return changes | self._calibrations.bots.collect_changes()

    def drop_caches(self) -> None:
        """Free what the current scorer has cached for these dialogs."""
        dialogs = self._store.dialogs.iter_summaries()
        self._scorer.forget(episode.key for _, episodes in dialogs for episode in episodes)

    def _prepare_plans(self, entries: Entries, score: ScoreFunction) -> Iterator[Plan]:
        """Each must be decided before the next is taken."""
        self._has_timeline_changed |= self._timeline.add_changes(entries)
        for change, run in self._timeline.split_entries(entries):
            self._switch_model(change)
            self._decider.load_policy(change.policy)
            self._decider.watcher.load(change.watch_lists, self._scorer, score)
            for part in self._calibrations.bots.split_entries(run):
                self._calibrations.offset = part[0].offset
                yield from self._planner.prepare(part)

    def _switch_model(self, change: ModelChange) -> None:
        scorer = self._scorers.get(change.model, self._scorer)  # missing if it failed to load
        if scorer is not self._scorer:
            self.drop_caches()
        self._scorer, self._calibrations.shared = scorer, change.calibrations.get(scorer.version)
        if change.model is None or change.model in self._scorers:
            self._decider.threshold_mappings = change.model.thresholds if change.model else ()

    def _decide_plan(self, plan: Plan, predictions: dict[CacheKey, list[Prediction]]) -> Output:
        self._scorer.forget(plan.stale_cache_keys)
        return self._decider.decide(plan, predictions, self._scorer, self._calibrations)

    def _release_unused_scorers(self) -> None:
        for model in self._scorers.keys() - {None, self._timeline.changes[-1].model}:
            del self._scorers[model]


def apply_together(
    batches: Sequence[tuple[DialogStep, Entries]], score: ScoreFunction = score_in_isolation
) -> list[Output]:
    """Each step's output for its entries. Steps that share a model share its batches."""
    outputs = {step: Output() for step, _ in batches}
    for next_plans in zip_longest(
        *(step._prepare_plans(entries, score) for step, entries in batches)
    ):
        plans = {step: plan for step, plan in zip(outputs, next_plans, strict=True) if plan}
        predictions = _score_plans([(step._scorer, plan) for step, plan in plans.items()], score)
        for step, plan in plans.items():
            output = step._decide_plan(plan, predictions)
            outputs[step].records += output.records
            outputs[step].signals += output.signals
    for step in outputs:
        step._release_unused_scorers()
        step._store.dialogs.pack_excess_dialogs(step._store.changed)
    return list(outputs.values())


def _score_plans(
    plans: list[tuple[Scorer, Plan]], score: ScoreFunction
) -> dict[CacheKey, list[Prediction]]:
    requests_by_scorer: dict[Scorer, dict[CacheKey, ScoreRequest]] = defaultdict(dict)
    for scorer, plan in plans:
        requests_by_scorer[scorer] |= plan.requests
    predictions: dict[CacheKey, list[Prediction]] = {}
    for scorer, requests in requests_by_scorer.items():
        if requests:
            results = score(scorer, list(requests.values()))
            predictions.update(zip(requests, results, strict=True))
    return predictions
