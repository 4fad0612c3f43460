"""The handoff policy."""

import asyncio

from fastapi import APIRouter, Request, Response

from turnwatch.api.access import Admin, Supervisor, Viewer
from turnwatch.api.bodies import build_action_response, build_response, read_fields
from turnwatch.api.openapi import describe_route
from turnwatch.api.sections import BaseVersion
from turnwatch.services.learning import policy_backtest
from turnwatch_core.records import Action
from turnwatch_core.sections import POLICY

router = APIRouter(tags=["settings"])


@router.get("/v1/policy")
def get_policy(caller: Viewer) -> Response:
    """The `[policy]` table in force. An override lists only the keys that it sets."""
    policy = POLICY.decode(caller.gateway.sections.get_revision(POLICY).value)
    return build_response(policy.model_dump() | policy.model_dump(exclude_unset=True))


@router.put("/v1/policy", openapi_extra=describe_route(response_type=Action))
async def set_policy(caller: Admin, request: Request, base_version: BaseVersion = None) -> Response:
    """Replace the whole `[policy]` table. A key that is left out returns to its default."""
    policy = POLICY.validate(await read_fields(request))
    action = await caller.gateway.sections.update_value(
        POLICY, lambda _: policy, caller.build_command_fields(), base_version
    )
    return build_action_response(action)


@router.post(
    "/v1/policy/backtest",
    openapi_extra=describe_route(response_type=policy_backtest.PolicyBacktest),
)
async def backtest_policy(
    caller: Supervisor, request: Request, bot_id: str | None = None, queue: str | None = None
) -> Response:
    """The policy in the body beside the one in force, on the latest ended dialogs."""
    candidate = POLICY.validate(await read_fields(request))
    return build_response(
        await asyncio.to_thread(
            policy_backtest.backtest_policy, caller.gateway, candidate, bot_id, queue
        )
    )
