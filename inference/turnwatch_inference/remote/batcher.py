"""Collects the clients' requests into one batch for each model."""

import time
from collections import defaultdict
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

from turnwatch_core.isolation import score_in_isolation
from turnwatch_core.scoring import CacheKey, Prediction, Scorer, ScoreRequest

_MAX_BATCH_DIALOGS = 4096


class _Job(NamedTuple):
    scorer: Scorer
    requests: list[ScoreRequest]
    stale_keys: list[CacheKey]
    future: Future[list[list[Prediction]]]


class Batcher:
    """Any thread may call `score`; only the one in `run` uses the models."""

    def __init__(self, deadline_seconds: float) -> None:
        self.sessions: set[object] = set()
        self._deadline_seconds = deadline_seconds
        self._jobs: SimpleQueue[_Job] = SimpleQueue()

    def score(
        self, scorer: Scorer, requests: list[ScoreRequest], stale_keys: list[CacheKey]
    ) -> list[list[Prediction]]:
        job = _Job(scorer, requests, stale_keys, Future())
        self._jobs.put(job)
        return job.future.result()

    def run(self) -> None:
        """Until a model fails: a device in an unknown state needs a restart."""
        while True:
            self._run_batch()

    def _run_batch(self) -> None:
        by_model = defaultdict(list)
        for job in self._collect_jobs():
            by_model[job.scorer].append(job)
        for scorer, jobs in by_model.items():
            scorer.forget(key for job in jobs for key in job.stale_keys)
            requests = [request for job in jobs for request in job.requests]
            scored = iter(score_in_isolation(scorer, requests))
            for job in jobs:
                job.future.set_result([next(scored) for _ in job.requests])

    def _collect_jobs(self) -> list[_Job]:
        """Wait for the other sessions, unless the batch is full or the deadline passes."""
        jobs = [self._jobs.get()]
        deadline = time.monotonic() + self._deadline_seconds
        with suppress(Empty):
            while (
                len(jobs) < len(self.sessions)
                and sum(len(job.requests) for job in jobs) < _MAX_BATCH_DIALOGS
            ):
                jobs.append(self._jobs.get(timeout=max(0, deadline - time.monotonic())))
        return jobs
