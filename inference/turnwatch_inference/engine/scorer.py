"""The scorer that serves a live model, on any backend."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from turnwatch_core.events import Turn
from turnwatch_core.scoring import CacheKey, Prediction, ScoreRequest
from turnwatch_core.tool_risk import add_tool_risk
from turnwatch_inference.engine.dialog_features import RunningSums, compute_dialog_features
from turnwatch_inference.engine.predictions import create_predictions
from turnwatch_inference.engine.slots import Entry, Slots
from turnwatch_inference.engine.states import States, TurnArrays
from turnwatch_inference.engine.utterance_cache import ReadUtterances, UtteranceCache
from turnwatch_inference.features.contexts import Context, split_into_contexts
from turnwatch_inference.features.parameters import stack_parameters
from turnwatch_inference.features.utterances import get_contents
from turnwatch_inference.model.config import ModelConfig

# Bytes of model state, touched only as dialogs open: about as many as one core can keep up with.
# The tracker and the running sums add 6 KB to a dialog's 13.
MEMORY_BUDGET = 768 * 2**20
ONNX_MEMORY_BUDGET = 256 * 2**20  # a core reads fewer turns with the transformer
_CACHED_UTTERANCES = 32_768
_BATCH_TURNS = 8192


class _Job(NamedTuple):
    entry: Entry
    context: Context
    unread: list[Turn]
    results: list[Prediction]


class LiveScorer:
    """Not safe to call from two threads at once."""

    def __init__(
        self, config: ModelConfig, version: str, read_utterances: ReadUtterances, states: States
    ) -> None:
        self.version, self.threshold = version, config.threshold
        self._config, self.states = config, states
        self.utterances = UtteranceCache(read_utterances, _CACHED_UTTERANCES)
        self.slots, self._sums = Slots(states.capacity), RunningSums(states.capacity)

    def score(self, requests: Sequence[ScoreRequest]) -> list[list[Prediction]]:
        results: list[list[Prediction]] = [[] for _ in requests]
        try:
            # A dialog has one slot, so a request that spans several contexts takes several rounds.
            for contexts in zip_longest(*map(split_into_contexts, requests)):
                jobs = (
                    self._create_job(request.key, context, predictions)
                    for request, context, predictions in zip(
                        requests, contexts, results, strict=True
                    )
                    if context
                )
                for batch in self._batch_jobs(jobs):
                    self._run_jobs(batch)
        except BaseException:  # a half-made step must not be built on when the caller retries
            self.forget(request.key for request in requests)
            raise
        return list(map(add_tool_risk, requests, results))

    def forget(self, keys: Iterable[CacheKey]) -> None:
        for key in keys:
            self.slots.release(key)

    def _create_job(self, key: CacheKey, context: Context, results: list[Prediction]) -> _Job:
        entry = self.slots.claim(key, context)
        return _Job(entry, context, context.turns[entry.position - entry.start :], results)

    def _batch_jobs(self, jobs: Iterable[_Job]) -> Iterator[list[_Job]]:
        """As many jobs at a time as there are slots, within a bound on the turns they read."""
        batch, turn_count = [], 0
        for job in jobs:
            batch.append(job)
            turn_count += len(job.unread)
            if len(batch) == self.slots.capacity or turn_count >= _BATCH_TURNS:
                yield batch
                batch, turn_count = [], 0
        if batch:
            yield batch

    def _run_jobs(self, jobs: list[_Job]) -> None:
        new_slots = [job.entry.slot for job in jobs if job.entry.position == job.entry.start]
        self.states.clear(new_slots)
        self._sums.clear(new_slots)
        contents = [
            content
            for entry, context, _, _ in jobs
            for content in get_contents(context.turns, entry.position - entry.start)
        ]
        utterances = self.utterances.read(contents)
        pending = iter(utterances)
        rows = [job.entry.tracker.add(turn, next(pending)) for job in jobs for turn in job.unread]
        turns = TurnArrays(
            np.array([utterance.encoding for utterance in utterances]),
            stack_parameters(rows),
            np.array([utterance.symbols for utterance in utterances]),
        )
        slots = np.array([job.entry.slot for job in jobs])
        counts = np.array([len(job.unread) for job in jobs])
        output = self.states.advance(slots, counts, *turns)
        features = compute_dialog_features(self._sums, slots, counts, utterances, turns)
        predictions = iter(create_predictions(self._config, output, utterances, features))
        for entry, context, unread, results in jobs:
            results.extend(islice(predictions, context.first_scored - entry.position, len(unread)))
            entry.position = context.end
