"""Issuing and revoking tokens."""

import re
from typing import Annotated

from fastapi import APIRouter, HTTPException, Request, Response
from msgspec import Meta, Struct
from pydantic import ValidationError

from turnwatch.api.access import Admin
from turnwatch.api.bodies import build_action_response, build_response, read_struct
from turnwatch.api.openapi import describe_route
from turnwatch.services.access import tokens
from turnwatch_core.errors import InputError
from turnwatch_core.events import Id
from turnwatch_core.records import Action
from turnwatch_core.settings import AccessRole, Grant, describe_errors

router = APIRouter(tags=["access"])

# Without "@", a name cannot pass for a person's address in the audit trail.
_NAME = re.compile(r"\w(?:[\w .-]*\w)?")


class TokenRequest(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(max_length=60)]
    role: AccessRole
    bots: tuple[Id, ...] | None = None


class NewToken(Struct):
    name: str
    token: str


@router.get(
    "/v1/tokens", openapi_extra=describe_route(response_type=tokens.TokenSummary, list_key="tokens")
)
async def list_tokens(caller: Admin) -> Response:
    return build_response({"tokens": list(tokens.list_tokens(caller.gateway))})


@router.post(
    "/v1/tokens",
    status_code=201,
    openapi_extra=describe_route(request_type=TokenRequest, response_type=NewToken, status=201),
)
async def issue_token(caller: Admin, request: Request) -> Response:
    """The response is the only copy of the token. Without `bots`, it is for all bots."""
    body = await read_struct(request, TokenRequest)
    if not _NAME.fullmatch(body.name):
        raise InputError(
            "field `name`: expected letters and digits, with spaces, dots or hyphens between them"
        )
    try:
        grant = Grant(role=body.role, bots=body.bots)
    except ValidationError as error:
        raise InputError(describe_errors(error)) from None
    action, secret = await tokens.issue_token(
        caller.gateway, body.name, grant, caller.build_command_fields()
    )
    if action.refusal:
        raise HTTPException(409, action.refusal)
    return build_response(NewToken(body.name, secret), 201)


@router.delete("/v1/tokens/{name:path}", openapi_extra=describe_route(response_type=Action))
async def revoke_token(caller: Admin, name: str) -> Response:
    """For good, on every gateway. The token's open streams end."""
    sources = {token.source for token in tokens.list_tokens(caller.gateway) if token.name == name}
    if not sources:
        raise HTTPException(404, "no such token")
    if sources == {"built_in"}:
        problem = "the built-in admin token cannot be revoked: set a new TURNWATCH_API_TOKEN"
        raise HTTPException(409, problem)
    return build_action_response(
        await tokens.revoke_token(caller.gateway, name, caller.build_command_fields())
    )
