from fastapi import APIRouter, HTTPException, Request, Response

from turnwatch.api.access import BotViewer, Supervisor
from turnwatch.api.bodies import build_action_response, build_response, read_fields
from turnwatch.api.openapi import describe_route
from turnwatch_core.events import validate
from turnwatch_core.messages import RemoveAgent, SetAgent
from turnwatch_core.records import Action, Agent, AgentProfile

router = APIRouter(tags=["roster"])


@router.get("/v1/agents", openapi_extra=describe_route(response_type=Agent, list_key="agents"))
def list_agents(caller: BotViewer) -> Response:
    return build_response({"agents": caller.gateway.queries.list_agents()})


@router.put(
    "/v1/agents/{agent_id:path}",
    openapi_extra=describe_route(request_type=AgentProfile, response_type=Action),
)
async def set_agent(caller: Supervisor, agent_id: str, request: Request) -> Response:
    """Add an agent to the roster, or change the fields that the body names."""
    fields = await read_fields(request) | {"agent_id": caller.gateway.get_public_id(agent_id)}
    unchanged = [name for name in AgentProfile.__struct_fields__ if name not in fields]
    command = SetAgent(validate(fields, AgentProfile), unchanged, **caller.build_command_fields())
    return build_action_response(await caller.gateway.execute_command(command))


@router.delete("/v1/agents/{agent_id:path}", openapi_extra=describe_route(response_type=Action))
async def remove_agent(caller: Supervisor, agent_id: str) -> Response:
    command = RemoveAgent(
        **caller.build_command_fields(), agent_id=caller.gateway.get_public_id(agent_id)
    )
    action = await caller.gateway.execute_command(command)
    if action.refusal:
        raise HTTPException(404, action.refusal)
    return build_response(action)
