"""Signing people in through OpenID Connect, and out again."""

import logging
import uuid
from typing import TYPE_CHECKING, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from turnwatch.api import cookies
from turnwatch.api.access import Admin, CommandFields, read_session
from turnwatch.api.bodies import build_action_response, build_response
from turnwatch.api.openapi import describe_route
from turnwatch.services.access import sessions
from turnwatch.services.gateway import Gateway
from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.messages import RecordRefusal, SignIn
from turnwatch_core.records import Action
from turnwatch_core.settings import Settings

if TYPE_CHECKING:
    from turnwatch.services.access.provider import Identity, Provider

log = logging.getLogger(__name__)

router = APIRouter(tags=["access"])

# The console has the wording, so that a link cannot put text of its own on the sign-in page.
Result = Literal["done", "no_role", "failed", "unavailable"]


def build_provider(settings: Settings) -> "Provider | None":
    if settings.oidc is None:
        return None
    from turnwatch.services.access.provider import Provider  # Authlib is slow to import

    return Provider(settings.oidc)


@router.get("/auth/options", include_in_schema=False)
async def get_options(request: Request) -> Response:
    oidc = request.app.state.gateway.settings.oidc
    return build_response({"sign_in_url": oidc and f"{oidc.console_url}/auth/sign-in"})


@router.get("/auth/sign-in", include_in_schema=False)
async def start_sign_in(request: Request, prompt: Literal["login"] | None = None) -> Response:
    gateway, provider = _open_flow(request)
    try:
        response = await provider.build_redirect(request, must_log_in=bool(prompt))
    except (InputError, UnavailableError) as error:
        return _report_failure(gateway, error)
    cookies.FLOW.write_value(gateway, response, cookies.Flow(request.session))
    response.headers["cache-control"] = "no-store"
    return response


@router.get("/auth/callback", include_in_schema=False)
async def finish_sign_in(request: Request) -> Response:
    gateway, provider = _open_flow(request)
    try:
        session = await _admit_person(gateway, await provider.fetch_identity(request))
    except (InputError, UnavailableError) as error:
        return _report_failure(gateway, error)
    response = _redirect_to_console(gateway, "done" if session else "no_role")
    cookies.SESSION.write_value(gateway, response, session)
    cookies.FLOW.write_value(gateway, response, cookies.Flow(request.session))
    return response


@router.post("/auth/sign-out", include_in_schema=False)
async def sign_out(request: Request) -> Response:
    """The browser loses its cookie even if the other gateways cannot be told."""
    gateway: Gateway = request.app.state.gateway
    if (session := read_session(request)) is None:
        return build_response({})
    fields = CommandFields(action_id=uuid.uuid4().hex, actor=session.name)
    try:
        problem = None
        if sessions.authenticate_session(gateway, session):
            action = await sessions.end_sessions(gateway, session.name, fields, session.started_at)
            problem = action.refusal
    except (InputError, UnavailableError) as error:
        problem = str(error)
    response = build_response({"detail": problem}, 503) if problem else build_response({})
    cookies.SESSION.write_value(gateway, response, None)
    return response


@router.delete("/v1/sessions/{name:path}", openapi_extra=describe_route(response_type=Action))
async def end_sessions(caller: Admin, name: str) -> Response:
    """Sign a person out of every browser. `name` is as in the audit trail."""
    if not 0 < len(name) <= sessions.MAX_NAME_LENGTH:
        raise InputError(f"parameter `name`: expected 1 to {sessions.MAX_NAME_LENGTH} characters")
    return build_action_response(
        await sessions.end_sessions(caller.gateway, name, caller.build_command_fields())
    )


def _open_flow(request: Request) -> tuple[Gateway, "Provider"]:
    gateway, provider = request.app.state.gateway, request.app.state.oidc_provider
    if provider is None:
        raise InputError("single sign-on needs the setting `oidc`")
    flow = cookies.FLOW.read_value(gateway, request)
    request.scope["session"] = flow.state if flow else {}
    return gateway, provider


async def _admit_person(gateway: Gateway, identity: "Identity") -> sessions.Session | None:
    """None unless one of the person's groups has a role. Either way it is audited."""
    assert gateway.settings.oidc
    groups = [group for group in gateway.settings.oidc.groups if group in identity.groups]
    session = sessions.start_session(gateway, identity.name, groups)
    principal = sessions.authenticate_session(gateway, session)
    fields = CommandFields(action_id=uuid.uuid4().hex, actor=identity.name)
    if principal:
        command = SignIn(identity.subject, groups, principal.role, principal.bots, **fields)
        await gateway.runtime.submit_to_coordinator([command])
        return session
    action = SignIn(identity.subject, identity.groups, **fields).build_action(
        0.0, "none of the person's groups is in `oidc.groups`"
    )
    await gateway.runtime.submit_to_coordinator([RecordRefusal(action, **fields)])
    return None


def _report_failure(gateway: Gateway, error: Exception) -> Response:
    log.warning("A sign-in failed: %.500r", str(error))
    is_outage = isinstance(error, UnavailableError)
    return _redirect_to_console(gateway, "unavailable" if is_outage else "failed")


def _redirect_to_console(gateway: Gateway, result: Result) -> Response:
    assert gateway.settings.oidc
    url = f"{gateway.settings.oidc.console_url}/#sign_in={result}"
    return RedirectResponse(url, 303, {"cache-control": "no-store"})
