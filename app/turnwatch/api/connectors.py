"""Bot platforms' own payloads, mapped to events."""

import asyncio
import hmac
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response

from turnwatch.api.access import BotSender
from turnwatch.api.bodies import build_response, read_body
from turnwatch.api.openapi import describe_route
from turnwatch.services.gateway import Gateway
from turnwatch.services.resumed_dialogs import drop_stored_turns
from turnwatch_core.connectors import (
    chatwoot,
    dialogflow,
    livekit,
    openai,
    rasa,
    retell,
    twilio,
    vapi,
)
from turnwatch_core.errors import InputError
from turnwatch_core.events import Event, decode_json, parse_items, validate

router = APIRouter(prefix="/v1/connectors", tags=["connectors"])

_ONE_OR_MANY = describe_route(request_type=dict[str, Any] | list[dict[str, Any]])


@router.post("/rasa", status_code=202, openapi_extra=_ONE_OR_MANY)
async def rasa_events(caller: BotSender, request: Request) -> Response:
    """One tracker event, or an array of them."""
    mapping = partial(rasa.to_events, settings=caller.gateway.settings.connectors.rasa)
    return await _ingest_events(caller.gateway, _map_items(await read_body(request), mapping))


@router.post("/dialogflow", status_code=202, openapi_extra=_ONE_OR_MANY)
async def dialogflow_rows(caller: BotSender, request: Request) -> Response:
    """One row of a Dialogflow CX interaction log, or an array of them."""
    return await _ingest_events(
        caller.gateway, _map_items(await read_body(request), dialogflow.to_events)
    )


@router.post(
    "/openai", status_code=202, openapi_extra=describe_route(request_type=openai.Conversation)
)
async def openai_messages(caller: BotSender, request: Request) -> Response:
    """An LLM bot's `messages`, whole or trimmed. Only the new ones become turns."""
    turns = await asyncio.to_thread(openai.to_events, decode_json(await read_body(request)))
    return await _ingest_events(caller.gateway, await drop_stored_turns(caller.gateway, turns))


@router.post(
    "/livekit", status_code=202, openapi_extra=describe_route(request_type=livekit.Session)
)
async def livekit_events(caller: BotSender, request: Request) -> Response:
    """A session's event or report, or an array of them, forwarded by the agent."""
    return await _ingest_events(
        caller.gateway, _map_items(await read_body(request), livekit.to_events)
    )


@router.post("/vapi", status_code=202, openapi_extra=_ONE_OR_MANY)
async def vapi_messages(caller: BotSender, request: Request) -> Response:
    """A `conversation-update` or an `end-of-call-report`."""
    return await _ingest_events(
        caller.gateway, _map_items(await read_body(request), vapi.to_events)
    )


@router.post("/retell", status_code=202, openapi_extra=_ONE_OR_MANY)
async def retell_webhook(request: Request) -> Response:
    """A call webhook. Retell cannot send a token, so its signature stands in for one."""
    gateway: Gateway = request.app.state.gateway
    settings = gateway.settings.connectors.retell
    refusal = HTTPException(401, "not signed with the `api_key` of `connectors.retell`")
    if settings is None:
        raise refusal
    body, signature = await read_body(request), request.headers.get("x-retell-signature", "")
    if not retell.is_signed(body, signature, settings.api_key.get_secret_value(), time.time()):
        raise refusal
    return await _ingest_events(gateway, _map_items(body, retell.to_events))


@router.post(
    "/twilio", status_code=202, openapi_extra=describe_route(request_type=twilio.TwilioCallback)
)
async def twilio_callback(caller: BotSender, request: Request) -> Response:
    """A Gather or status callback, forwarded by the IVR."""
    payload = decode_json(await read_body(request))
    settings = caller.gateway.settings.connectors.twilio
    keys = [key.get_secret_value() for key in (settings.auth_token, *settings.shared_keys) if key]
    if keys and not twilio.is_signed(validate(payload, twilio.TwilioCallback), keys):
        raise InputError("field `signature`: not Twilio's for this `url` and `form`")
    return await _ingest_events(caller.gateway, twilio.to_events(payload))


@router.post(
    "/chatwoot", status_code=202, openapi_extra=describe_route(request_type=dict[str, Any])
)
async def chatwoot_webhook(request: Request, secret: str = "") -> Response:
    """An account webhook. Chatwoot cannot send a token, so its signature stands in for one.

    A server too old to sign puts the webhook secret in the URL instead.
    """
    gateway: Gateway = request.app.state.gateway
    settings = gateway.settings.connectors.chatwoot
    refusal = HTTPException(401, "not signed with the `webhook_secret` of `connectors.chatwoot`")
    if settings is None:
        raise refusal
    body, expected = await read_body(request), settings.webhook_secret.get_secret_value()
    timestamp = request.headers.get("x-chatwoot-timestamp", "")
    signature = request.headers.get("x-chatwoot-signature", "")
    is_signed = chatwoot.is_signed(body, timestamp, signature, expected, time.time())
    if not (is_signed or hmac.compare_digest(secret.encode(), expected.encode())):
        raise refusal
    return await _ingest_events(gateway, chatwoot.to_events(decode_json(body), settings))


def _map_items(body: bytes, mapping: Callable[[object], list[Event]]) -> list[Event]:
    return [event for events in parse_items(body, mapping) for event in events]


async def _ingest_events(gateway: Gateway, events: Sequence[Event]) -> Response:
    if events:
        await gateway.ingest(events)
    return build_response({"accepted": len(events)}, 202)
