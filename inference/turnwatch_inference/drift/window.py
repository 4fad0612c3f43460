"""One bot's dialogs as rows: reordered by start time, then kept in a bounded window."""

import zlib
from bisect import bisect_right, insort
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import itemgetter

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from turnwatch_inference.drift.signals import Signal, build_topic_signal

Values = NDArray[np.float64]

BASELINE_SIZE = 1500
RECENT_SIZE = 1500
_BASELINE_HORIZON = 200_000  # dialogs; older ones decay out of the baseline
_MAX_TOPICS = 12
_MAX_VERSIONS = 8

_DURATION_SAMPLE_SIZE = 200
_DURATION_QUANTILE = 0.95
_DELAY_FACTOR = 1.5  # over 1: soon after start-up, the sample holds only short dialogs
_MAX_PENDING_ROWS = 5000
_get_start_time = itemgetter(0)


class Row(Struct, array_like=True, gc=False):
    observed_at: int
    values: list[float | None]
    model: str | None
    bot_version: str | None
    topic: str | None
    failed_prompts: list[str]
    dialog_id: str | None
    sequence: int = 0
    occurred_at: float | None = None
    id_hash: int = 0  # outlives `dialog_id`, so that an erasure can still find `fingerprint`
    fingerprint: bytes | None = None  # of what the customer came for

    @property
    def time(self) -> float:
        return self.occurred_at or self.observed_at

    @property
    def hour(self) -> int:
        return int(self.time // 3600)


def hash_dialog_id(dialog_id: str) -> int:
    return zlib.crc32(dialog_id.encode())


class ReorderBuffer(Struct):
    """Releases rows in the order in which their dialogs started.

    Dialogs are reported as they close, and short ones close first. In that order, every start-up
    and every change of load would look like drift.
    """

    pending: list[tuple[float, Row]] = field(default_factory=list, name="waiting")  # by start time
    durations: list[float] = []  # of the latest dialogs

    @property
    def delay_seconds(self) -> float:
        """After this long, nearly all dialogs that started at one time have closed."""
        durations = sorted(self.durations) or [0.0]
        return _DELAY_FACTOR * durations[int(_DURATION_QUANTILE * len(durations))]

    def add_row(self, row: Row, started_at: float, closed_at: float) -> list[Row]:
        """Returns the rows that are now due."""
        self.durations = [*self.durations[1 - _DURATION_SAMPLE_SIZE :], closed_at - started_at]
        insort(self.pending, (started_at, row), key=_get_start_time)
        due_count = bisect_right(self.pending, closed_at - self.delay_seconds, key=_get_start_time)
        return self._pop_rows(max(due_count, len(self.pending) - _MAX_PENDING_ROWS))

    def flush_if_idle(self, idle_seconds: float) -> list[Row]:
        is_idle = self.pending and idle_seconds > self.delay_seconds
        return self._pop_rows(len(self.pending)) if is_idle else []

    def erase_dialog(self, dialog_id: str) -> None:
        self.pending = [(start, row) for start, row in self.pending if row.dialog_id != dialog_id]

    def _pop_rows(self, count: int) -> list[Row]:
        rows = [row for _, row in self.pending[:count]]
        del self.pending[:count]
        return rows


class Window(Struct):
    """The latest rows, and a uniform sample of the drift-free rows before them."""

    baseline: list[Row] = []
    recent: list[Row] = []
    count: int = 0
    sampled: int = 0  # the size of the population that `baseline` was drawn from

    @property
    def model(self) -> str | None:
        """The most frequent recent model: around a promotion, two are in use."""
        return Counter(row.model for row in self.recent[-50:]).most_common(1)[0][0]

    def append_row(self, row: Row) -> None:
        self.count = row.sequence = self.count + 1
        self.recent.append(row)

    def trim_recent(self, drift_start: float) -> None:
        """Evicted rows with a `sequence` below `drift_start` may enter the baseline."""
        evicted, self.recent = self.recent[:-RECENT_SIZE], self.recent[-RECENT_SIZE:]
        self._sample_into_baseline([row for row in evicted if row.sequence < drift_start])

    def _sample_into_baseline(self, rows: list[Row]) -> None:
        """Reservoir sampling. It restarts after a promotion, to fill with the new scores."""
        if rows:
            model = self.model
            if 2 * sum(row.model == model for row in self.baseline) < len(self.baseline):
                self.sampled = min(self.sampled, BASELINE_SIZE)
        for row in rows:
            row.dialog_id = None
            self.sampled += 1
            if len(self.baseline) < BASELINE_SIZE:
                self.baseline.append(row)
                continue
            index = zlib.crc32(str(row.sequence).encode()) % min(self.sampled, _BASELINE_HORIZON)
            if index < BASELINE_SIZE:
                self.baseline[index] = row


class Table:
    """A window as arrays: the baseline, then the recent rows in order."""

    def __init__(self, window: Window, signals: Sequence[Signal]) -> None:
        self.rows = window.baseline + window.recent
        self.first_recent_index = len(window.baseline)
        self.model = window.model
        self.sequences = np.array([row.sequence for row in self.rows])
        self.versions = np.array([row.bot_version for row in self.rows], object)
        counts = Counter(self.versions)
        compared = counts.most_common(_MAX_VERSIONS) if len(counts) > 1 else []
        self.version_masks = {
            version: self.versions == version for version, _ in compared if version is not None
        }
        self._signals = signals
        # A row that an earlier release stored lacks the newer signals.
        padded = [row.values + [None] * (len(signals) - len(row.values)) for row in self.rows]
        self._values = np.array(padded, float)
        # Scores of different models cannot be compared.
        self._model_mask = np.array([row.model == self.model for row in self.rows])
        self.topics = np.where(
            self._model_mask, np.array([row.topic for row in self.rows], object), np.array(None)
        )

    def iter_columns(self, *, with_topics: bool) -> Iterator[tuple[Signal, Values]]:
        """Each signal's value in every row, or NaN."""
        for signal, column in zip(self._signals, self._values.T, strict=True):
            yield signal, np.where(self._model_mask | (not signal.from_model), column, np.nan)
        if with_topics:
            has_topic = self.topics.astype(bool)
            for topic, _ in Counter(self.topics[has_topic]).most_common(_MAX_TOPICS):
                yield build_topic_signal(topic), np.where(has_topic, self.topics == topic, np.nan)
