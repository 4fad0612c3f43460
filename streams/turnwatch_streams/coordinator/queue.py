"""The needs that wait for an agent, kept sorted, so that a freed agent costs no sort."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator

from turnwatch_streams.coordinator.state import HandoffState

Rank = tuple[bool, bool, float, float, str]


def get_queue_rank(case: HandoffState) -> Rank:
    """Supervisors' handoffs, then requests by their wait, then predictions by their risk."""
    handoff = case.handoff
    is_predicted = handoff.asked_at is None
    return (
        handoff.trigger != "supervisor",
        is_predicted,
        -handoff.risk if is_predicted else 0,
        handoff.requested_at,
        case.key,
    )


class WaitingQueue:
    def __init__(self) -> None:
        self._sorted_ranks: list[Rank] = []
        self._entries: dict[str, tuple[Rank, HandoffState]] = {}  # by key

    def __iter__(self) -> Iterator[HandoffState]:
        """In the order of service. Needs may be removed meanwhile."""
        index = 0
        while index < len(self._sorted_ranks):
            rank = self._sorted_ranks[index]
            yield self._entries[rank[-1]][1]
            index = bisect_right(self._sorted_ranks, rank)

    def update_case(self, case: HandoffState) -> None:
        """Call it after any change to the handoff's status or rank."""
        self.remove_case(case)
        if case.handoff.status == "waiting":
            self._entries[case.key] = (rank := get_queue_rank(case)), case
            insort(self._sorted_ranks, rank)

    def remove_case(self, case: HandoffState) -> None:
        if entry := self._entries.pop(case.key, None):
            del self._sorted_ranks[bisect_left(self._sorted_ranks, entry[0])]
