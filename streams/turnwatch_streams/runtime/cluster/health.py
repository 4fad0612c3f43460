"""Consumers report their status in the metadata of their committed offsets.

Kafka refuses the commits of a member that has lost its partitions, so a fresh status shows that
someone is really working on that partition.
"""

import time
from collections.abc import Iterable, Mapping

from msgspec import Struct, field

from turnwatch_core.formats import Format

STATUS_INTERVAL_SECONDS = 1
_STATUS_TIMEOUT_SECONDS = 10
_MAX_LAG_SECONDS = 30


class ConsumerStatus(Struct):
    at: float
    # Everything appended before this time is done. None: not yet known.
    processed_until: float | None = field(name="through")
    open_dialogs: int = 0
    problem: str | None = None
    max_open_dialogs: int = 0  # on this partition, by its worker's memory. 0: unknown

    @property
    def is_fresh(self) -> bool:
        return time.time() - self.at < _STATUS_TIMEOUT_SECONDS

    @property
    def lag(self) -> float:
        now = self.at if self.is_fresh else time.time()
        return max(0.0, now - (self.processed_until or self.at))

    def encode_metadata(self) -> str:
        return CONSUMER_STATUS.encode(self).decode()


CONSUMER_STATUS: Format[ConsumerStatus] = Format("a consumer's note", ConsumerStatus, version=1)

ConsumerStatuses = Mapping[tuple[str, int], ConsumerStatus | None]  # by topic and partition


def get_max_lag(statuses: Iterable[ConsumerStatus | None]) -> float:
    return max((status.lag for status in statuses if status), default=0.0)


def get_watermark(statuses: ConsumerStatuses) -> float:
    """The time before which nothing is still waiting on these partitions."""
    return min(
        ((status and status.processed_until) or 0.0 for status in statuses.values()), default=0.0
    )


def find_problems(command: str, statuses: ConsumerStatuses) -> list[str]:
    """What is wrong with the partitions that `turnwatch <command>` should be reading."""
    problems = set()
    for topic in {topic for topic, _ in statuses}:
        topic_statuses = [status for (name, _), status in statuses.items() if name == topic]
        fresh = [status for status in topic_statuses if status and status.is_fresh]
        if missing := len(topic_statuses) - len(fresh):
            problems.add(
                f"no `turnwatch {command}` is reading {missing} of the {len(topic_statuses)} "
                f"partitions of {topic}"
            )
        if get_max_lag(fresh) > _MAX_LAG_SECONDS:
            problems.add(f"`turnwatch {command}` is {get_max_lag(fresh):.0f} s behind on {topic}")
        problems.update(status.problem for status in fresh if status.problem)
    return sorted(problems)


class ConsumerHealth:
    """A consumer's own view of its health: the statuses that it last committed."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._committed_at = 0.0
        self._progressed_at = time.time()
        self._statuses: ConsumerStatuses = {}

    def record_commit(self, statuses: ConsumerStatuses) -> None:
        if not statuses or get_watermark(statuses) != get_watermark(self._statuses):
            self._progressed_at = time.time()
        self._committed_at, self._statuses = time.time(), statuses

    def get_stall_seconds(self) -> float:
        """Time since the slowest partition last moved. An idle one moves with every commit."""
        return time.time() - self._progressed_at

    def get_lag(self) -> float:
        return get_max_lag(self._statuses.values())

    def get_problems(self, command: str) -> list[str]:
        if time.time() - self._committed_at >= _STATUS_TIMEOUT_SECONDS:
            return [f"not reading {self._name}: starting, rebalancing or cut off from Kafka"]
        return find_problems(command, self._statuses)
