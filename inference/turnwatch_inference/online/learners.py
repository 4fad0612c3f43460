"""A learner for each bot: when it is refitted, and when it scores in place of the model."""

import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from turnwatch_core.failure import is_censored
from turnwatch_core.formats import Format
from turnwatch_core.learning.examples import TrainingExample, hash_dialog_id
from turnwatch_core.records import BotCalibration, DialogStatus, Erased, LearnerReport
from turnwatch_inference.online.balancing import LiveTraffic, balance_examples
from turnwatch_inference.online.buffer import MAX_FIT_SIZE, ExampleBuffer
from turnwatch_inference.online.comparison import Comparison
from turnwatch_inference.online.fitting import fit_bot

MAX_BOTS = 1000
_STATE_KEY = "learner"
_MIN_OWN_DIALOGS = 3
_INDEPENDENT_DIALOGS = 100  # from this many on, only a bot's own dialogs judge its learner
_EVIDENCE_DIALOGS = 300
_REVIEW_GROWTH, _SHARED_REVIEW_GROWTH = 0.05, 0.2  # of the examples, between two fits
# Handoffs wait while a fit runs, so fits are rationed by the log's clock.
_SECONDS_PER_FIT, _MAX_FITS_AT_ONCE = 0.5, 4
_EXPIRY_INTERVAL_SECONDS = 3600


class _Bot(Struct):
    first_label_at: float
    last_label_at: float
    unreviewed_count: int = 0  # its own examples since its last fit
    is_active: bool = False
    model_version: str | None = None  # of its last fit


class _State(Struct):
    bots: dict[str, _Bot] = {}  # least recently labelled first
    due_bot_ids: dict[str, None] = {}  # in the order of their reviews
    withdrawn_bot_ids: list[str] = []
    sequence: int = 0  # counts the examples of all bots
    shared_review_at: int = 0
    fitted_until: float = 0.0
    expired_at: float = 0.0
    traffic: dict[str, LiveTraffic] = {}  # by bot, least recently seen first


# Version 1 held one regression for all bots. Its calibration lives on in `Serving`.
_STATE: Format[_State] = Format("the learner's state", _State, version=2, migrations=[lambda _: {}])


class BotLearners:
    """An `OnlineLearner`. Unless `is_enabled`, it withdraws and deletes what it has learnt."""

    def __init__(
        self,
        warmup_seconds: float = 0,
        retention_seconds: float = math.inf,
        *,
        is_enabled: bool = True,
    ) -> None:
        self._warmup_seconds, self._retention_seconds = warmup_seconds, retention_seconds
        self.is_enabled = is_enabled
        self._state, self._buffer = _State(), ExampleBuffer()

    @property
    def is_waiting(self) -> bool:
        return bool(self._state.due_bot_ids)

    def restore(self, state: Mapping[str, bytes]) -> None:
        if _STATE_KEY in state:
            self._state = _STATE.decode(state[_STATE_KEY])
        self._buffer.restore(state)
        if not self.is_enabled:
            self._buffer.remove_where(lambda _: True)
            for bot_id in list(self._state.bots):
                self._remove_bot(bot_id)

    def collect_changes(self) -> dict[str, bytes | None]:
        return {_STATE_KEY: _STATE.encode(self._state), **self._buffer.collect_changes()}

    def observe_dialog(self, status: DialogStatus) -> None:
        if not (self.is_enabled and status.mode == "live"):
            return
        traffic, bot_id = self._state.traffic, status.bot_id or ""
        traffic[bot_id] = traffic.pop(bot_id, LiveTraffic())
        traffic[bot_id].add_dialog(is_censored=is_censored(status))
        if len(traffic) > MAX_BOTS:
            del traffic[next(iter(traffic))]

    def learn(self, example: TrainingExample, now: float) -> None:
        if not (self.is_enabled and example.snapshots):
            return
        state, bot_id = self._state, example.bot_id
        if example.failed is None and not self._needs_censored(bot_id):
            return
        bot = state.bots[bot_id] = state.bots.pop(bot_id, _Bot(now, now))
        if example.failed is not None:
            bot.last_label_at = now
        bot.unreviewed_count += 1
        state.sequence += 1
        self._buffer.add(example, state.sequence)
        if len(state.bots) > MAX_BOTS:
            self._remove_bot(next(iter(state.bots)))
        if bot.unreviewed_count >= _REVIEW_GROWTH * self._buffer.count_examples(bot_id):
            self._mark_due([bot_id])
        if state.sequence >= state.shared_review_at:
            self._mark_borrowers_due()

    def forget(self, erased: Erased) -> None:
        dialog_hash = hash_dialog_id(erased.dialog_id)

        def is_erased(example: TrainingExample) -> bool:
            is_covered = example.dialog_hash == dialog_hash and example.episode <= erased.episode
            return is_covered and example.episode not in erased.spared_episodes

        self._mark_due(self._buffer.remove_where(is_erased))

    def schedule_republishing(self) -> None:
        self._mark_due(bot_id for bot_id, bot in self._state.bots.items() if bot.is_active)

    def review(self, now: float) -> Iterator[LearnerReport | BotCalibration]:
        state = self._state
        if now >= state.expired_at + _EXPIRY_INTERVAL_SECONDS:
            state.expired_at = now
            oldest_episode = now - self._retention_seconds
            self._mark_due(self._buffer.remove_where(lambda old: old.episode < oldest_episode))
        while state.withdrawn_bot_ids:
            yield from _announce_withdrawal(state.withdrawn_bot_ids.pop())
        while state.due_bot_ids and state.fitted_until < now:
            earliest = now - _MAX_FITS_AT_ONCE * _SECONDS_PER_FIT
            state.fitted_until = max(state.fitted_until, earliest) + _SECONDS_PER_FIT
            del state.due_bot_ids[bot_id := next(iter(state.due_bot_ids))]
            yield from self._review_bot(bot_id)

    def _needs_censored(self, bot_id: str) -> bool:
        """A bot without labels stores no censored dialogs."""
        examples, traffic = self._buffer.list_examples(bot_id), self._state.traffic.get(bot_id)
        return bool(examples and traffic and traffic.needs_censored(examples))

    def _mark_due(self, bot_ids: Iterable[str]) -> None:
        for bot_id in bot_ids:
            has_enough = self._buffer.count_examples(bot_id) >= _MIN_OWN_DIALOGS
            if has_enough or self._state.bots[bot_id].is_active:
                self._state.due_bot_ids[bot_id] = None

    def _mark_borrowers_due(self) -> None:
        """A bot with few examples of its own also gains from those of the others."""
        state, count_examples = self._state, self._buffer.count_examples
        interval = _SHARED_REVIEW_GROWTH * min(len(self._buffer), MAX_FIT_SIZE)
        state.shared_review_at = state.sequence + math.ceil(interval)
        self._mark_due(name for name in state.bots if count_examples(name) < _INDEPENDENT_DIALOGS)

    def _remove_bot(self, bot_id: str) -> None:
        self._buffer.remove_where(lambda example: example.bot_id == bot_id)
        self._state.due_bot_ids.pop(bot_id, None)
        if self._state.bots.pop(bot_id).is_active:
            self._state.withdrawn_bot_ids.append(bot_id)

    def _review_bot(self, bot_id: str) -> Iterator[LearnerReport | BotCalibration]:
        bot = self._state.bots[bot_id]
        was_active, bot.is_active, bot.unreviewed_count = bot.is_active, False, 0
        examples = balance_examples(self._buffer.select_examples(bot_id), self._state.traffic)
        observed = [example for example in examples if example.is_observed]
        own_examples = [example for example in observed if example.bot_id == bot_id]
        if not own_examples:
            if was_active:
                yield from _announce_withdrawal(bot_id)
            return
        version = max(reversed(own_examples), key=lambda example: example.episode).model_version
        fit = fit_bot(bot_id, examples, version)
        compared = [example for example in observed if example.model_version == version]
        own = np.flatnonzero([example.bot_id == bot_id for example in compared])
        is_serving = was_active and bot.model_version == version
        obstacle = _find_obstacle(fit.comparison, own, is_active=is_serving)
        if bot.last_label_at - bot.first_label_at < self._warmup_seconds:
            obstacle = obstacle or "its labels came in one burst, within `warmup_seconds`"
        bot.is_active, bot.model_version = not obstacle, version
        weights = fit.weights if bot.is_active else None
        recent = fit.comparison.select(own[-_EVIDENCE_DIALOGS:])
        model_losses, learner_losses = recent.compute_losses()
        yield LearnerReport(
            version,
            len(own),
            float(model_losses.mean()),
            float(learner_losses.mean()),
            calibration_id=weights.calibration_id if weights else None,
            bot_id=bot_id,
            obstacle=obstacle,
        )
        if weights or was_active:
            yield BotCalibration(bot_id, weights)


def _announce_withdrawal(bot_id: str) -> Iterator[LearnerReport | BotCalibration]:
    """For a bot without examples. Its last report would otherwise show it as active."""
    yield LearnerReport("", 0, 0.0, 0.0, None, bot_id=bot_id, obstacle="it has no labelled dialogs")
    yield BotCalibration(bot_id, None)


def _find_obstacle(comparison: Comparison, own: NDArray[np.intp], *, is_active: bool) -> str | None:
    """`own`: the indices of the bot's dialogs. While they are few, all the dialogs judge it."""
    if len(own) >= _INDEPENDENT_DIALOGS:
        return comparison.select(own[-_EVIDENCE_DIALOGS:]).find_obstacle(is_active=is_active)
    if len(own) < _MIN_OWN_DIALOGS:
        return f"it needs {_MIN_OWN_DIALOGS} dialogs of its own bot"
    if comparison.select(own).compute_gain() < -1:
        return "its log loss on this bot is higher"
    recent = np.arange(len(comparison.failed))[-_EVIDENCE_DIALOGS:]
    return comparison.select(recent).find_obstacle(is_active=is_active)
