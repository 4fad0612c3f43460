"""Sending a command to the pipeline, and waiting for its answer."""

import asyncio

from turnwatch_core.errors import UnavailableError
from turnwatch_core.messages import CoordinatorCommand, Erase, HandOff
from turnwatch_core.records import Action
from turnwatch_streams.runtime.protocols import Runtime

_COMMAND_TIMEOUT_SECONDS = 10


async def execute_command(
    runtime: Runtime, command: CoordinatorCommand | HandOff | Erase
) -> Action:
    with runtime.feed.collect_records(
        Action, lambda action: action.action_id == command.action_id
    ) as actions:
        if isinstance(command, HandOff | Erase):
            await runtime.submit([command])
        else:
            await runtime.submit_to_coordinator([command])
        try:
            return await asyncio.wait_for(actions.get(), _COMMAND_TIMEOUT_SECONDS)
        except TimeoutError:
            raise UnavailableError("the command is stored, but not yet carried out") from None
