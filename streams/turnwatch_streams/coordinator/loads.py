"""Each agent's load, derived from the standing offers and from who is serving each dialog."""

from collections import Counter

from turnwatch_core.messages import Progress
from turnwatch_streams.coordinator import roster
from turnwatch_streams.coordinator.context import CoordinatorContext
from turnwatch_streams.coordinator.state import Holder, format_key


class Loads:
    def __init__(self, context: CoordinatorContext) -> None:
        self._context = context
        keys = context.state.handoffs.keys() | context.state.holders.keys()
        agent_ids = {key: self._find_agent_id(key) for key in keys}
        self._agent_ids = {key: agent_id for key, agent_id in agent_ids.items() if agent_id}
        self._counts = Counter(self._agent_ids.values())
        self.has_freed_capacity = False

    def get_load(self, agent_id: str) -> int:
        return self._counts[agent_id]

    def apply_progress(self, progress: Progress) -> None:
        key = format_key(progress)
        if self._context.is_closed(progress.dialog_id, progress.episode):
            return
        if progress.holder_id:
            holder = Holder(progress.episode, progress.holder_id, progress.arrival)
            self._context.state.holders[key] = holder
            self.update_dialog(key)
        else:
            self.remove_holder(key)

    def remove_holder(self, key: str) -> None:
        if self._context.state.holders.pop(key, None):
            self.update_dialog(key)

    def expire_holders(self, lease_seconds: float) -> None:
        state = self._context.state
        for key, holder in list(state.holders.items()):
            if state.now - holder.active_at >= lease_seconds:
                self.remove_holder(key)

    def update_dialog(self, key: str) -> None:
        old_id, new_id = self._agent_ids.pop(key, None), self._find_agent_id(key)
        if new_id:
            self._agent_ids[key] = new_id
        if old_id != new_id:
            self._add_load(old_id, -1)
            self._add_load(new_id, +1)

    def _find_agent_id(self, key: str) -> str | None:
        """A dialog counts for one agent: during a move, the one that it is moving to."""
        state = self._context.state
        case, holder = state.handoffs.get(key), state.holders.get(key)
        if case and case.handoff.occupies_agent and case.handoff.agent_id:
            return case.handoff.agent_id
        return holder.agent_id if holder else None

    def _add_load(self, agent_id: str | None, delta: int) -> None:
        if agent_id:
            self._counts[agent_id] += delta
            roster.set_load(self._context, agent_id, self._counts[agent_id])
            self.has_freed_capacity |= delta < 0
            if not self._counts[agent_id]:
                del self._counts[agent_id]
