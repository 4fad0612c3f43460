"""What a command is about to overwrite. The audit trail keeps it, so that it can be undone."""

from typing import Any

from msgspec import to_builtins

from turnwatch_core.messages import Command, RemoveAgent, RemoveWatchList, SetAgent, SetWatchList
from turnwatch_core.records import AgentProfile
from turnwatch_core.watch_lists.definitions import WatchList
from turnwatch_streams.coordinator.state import CoordinatorState


def describe_previous_value(state: CoordinatorState, command: Command) -> dict[str, Any]:
    """Fields for the action's `detail`. `previous` is None if the command creates something."""
    match command:
        case SetAgent(AgentProfile(agent_id=agent_id)) | RemoveAgent(agent_id):
            agent, names = state.agents.get(agent_id), AgentProfile.__struct_fields__
            return {"previous": agent and {name: getattr(agent, name) for name in names}}
        case SetWatchList(WatchList(name=name)) | RemoveWatchList(name):
            lists = (one for one in state.watch_lists.lists if one.name == name)
            return {"previous": to_builtins(next(lists, None))}
    return {}
