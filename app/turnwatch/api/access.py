"""Who is calling, and what a route requires of its caller."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypedDict

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from turnwatch.api import cookies
from turnwatch.services.access.principals import Principal
from turnwatch.services.access.sessions import Session, authenticate_session
from turnwatch.services.access.tokens import authenticate_token
from turnwatch.services.gateway import Gateway
from turnwatch_core.bot_limits import BotLimit, is_bot_allowed
from turnwatch_core.settings import AccessRole

BEARER = HTTPBearer(auto_error=False)
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(BEARER)]


class CommandFields(TypedDict):
    action_id: str
    actor: str


@dataclass(frozen=True)
class Caller:
    gateway: Gateway  # limited to the caller's bots
    name: str
    role: AccessRole
    is_authorised: Callable[[], bool]  # for a stream: False after a revocation or sign-out

    @property
    def bots(self) -> BotLimit:
        return self.gateway.bots

    def can_access_bot(self, bot_id: str | None) -> bool:
        return is_bot_allowed(bot_id, self.bots)

    def build_command_fields(self) -> CommandFields:
        """The fields that every command has."""
        return {"action_id": uuid.uuid4().hex, "actor": self.name}


def read_session(request: Request) -> Session | None:
    """Only with a header that, unlike the cookie, no other origin can make a browser send."""
    if "x-turnwatch-session" not in request.headers:
        return None
    return cookies.SESSION.read_value(request.app.state.gateway, request)


def _authenticate_request(request: Request, credentials: Credentials) -> Principal | None:
    gateway: Gateway = request.app.state.gateway
    if credentials:
        return authenticate_token(gateway, credentials.credentials)
    session = read_session(request)
    return authenticate_session(gateway, session) if session else None


@dataclass(frozen=True)
class Requirement:
    """A route's dependency. Unless the route applies a bot limit, it refuses a limited caller."""

    roles: tuple[AccessRole, ...]
    applies_bot_limit: bool = False

    async def __call__(self, request: Request, credentials: Credentials) -> Caller:
        principal = _authenticate_request(request, credentials)
        if principal is None:
            problem = "send a valid token as `Authorization: Bearer <token>`"
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})
        if principal.role not in self.roles:
            raise HTTPException(403, f"this needs the role {' or '.join(self.roles)}")
        gateway: Gateway = request.app.state.gateway
        if principal.bots is not None:
            if not self.applies_bot_limit:
                raise HTTPException(403, "this concerns all bots, and your access is only to some")
            gateway = gateway.limit_to_bots(principal.bots)
        return Caller(
            gateway,
            principal.name,
            principal.role,
            is_authorised=lambda: _authenticate_request(request, credentials) == principal,
        )


_SENDERS: tuple[AccessRole, ...] = ("ingest", "admin")
_SUPERVISORS: tuple[AccessRole, ...] = ("supervisor", "admin")
_VIEWERS: tuple[AccessRole, ...] = ("viewer", *_SUPERVISORS)

Viewer = Annotated[Caller, Depends(Requirement(_VIEWERS))]
Supervisor = Annotated[Caller, Depends(Requirement(_SUPERVISORS))]
Admin = Annotated[Caller, Depends(Requirement(("admin",)))]

# For routes that reach dialogs only through `caller.gateway`, or check `caller.can_access_bot`.
SENDER_REQUIREMENT = Requirement(_SENDERS, applies_bot_limit=True)
BotSender = Annotated[Caller, Depends(SENDER_REQUIREMENT)]
BotViewer = Annotated[Caller, Depends(Requirement(_VIEWERS, applies_bot_limit=True))]
BotSupervisor = Annotated[Caller, Depends(Requirement(_SUPERVISORS, applies_bot_limit=True))]
