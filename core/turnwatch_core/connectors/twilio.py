"""Twilio Voice's Gather and status callbacks, which the IVR forwards with its own reply."""

import base64
import hmac
from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from urllib.parse import parse_qsl, urlsplit

from msgspec import Struct

from turnwatch_core.connectors.mapping import build_turn, compute_turn_id, get_caller_id
from turnwatch_core.errors import InputError
from turnwatch_core.events import Event, parse_event, validate

_FINAL_STATUSES = ("completed", "busy", "failed", "no-answer", "canceled")
_DEFAULT_PORTS = {"http": 80, "https": 443}


class TwilioCallback(Struct):
    form: dict[str, str]
    reply: str | None = None  # what the IVR says next; Twilio does not report it
    after_gather: bool = False  # tells silence from a call's first request, which looks the same
    idempotency_token: str | None = None  # identical forms can be two real turns
    url: str = ""
    signature: str = ""
    bot_id: str = "twilio"


def is_signed(callback: TwilioCallback, secrets: Iterable[str]) -> bool:
    """The auth token signs with SHA-1, and a shared key with SHA-1 or SHA-256."""
    suffixes = ["".join(name + value for name, value in sorted(callback.form.items()))]
    query = parse_qsl(callback.url.partition("?")[2], keep_blank_values=True)
    if callback.form.items() <= set(query):  # a GET, whose fields are signed as part of the URL
        suffixes.append("")
    variants = product(secrets, _get_url_variants(callback.url), suffixes, ("sha1", "sha256"))
    return any(
        hmac.compare_digest(
            base64.b64encode(hmac.digest(secret.encode(), (url + suffix).encode(), algorithm)),
            callback.signature.encode(),
        )
        for secret, url, suffix, algorithm in variants
    )


def _get_url_variants(url: str) -> list[str]:
    """Twilio signs with the port on some products and without it on others."""
    with suppress(ValueError, KeyError):
        parts = urlsplit(url)
        if parts.port:
            return [url, parts._replace(netloc=parts.netloc.rpartition(":")[0]).geturl()]
        netloc = f"{parts.netloc}:{_DEFAULT_PORTS[parts.scheme]}"
        return [url, parts._replace(netloc=netloc).geturl()]
    return [url]


def to_events(payload: object) -> list[Event]:
    callback = validate(payload, TwilioCallback)
    form, token = callback.form, callback.idempotency_token
    if not (call := form.get("CallSid")):
        raise InputError("field `form.CallSid` is missing")
    if "UnstableSpeechResult" in form:  # a partial result
        return []
    has_ended = form.get("CallStatus") in _FINAL_STATUSES
    is_outbound = form.get("Direction", "").startswith("outbound")
    shared = {
        "channel": "ivr",
        "bot_id": callback.bot_id,
        "customer_id": get_caller_id(form.get("To" if is_outbound else "From")),
    }
    events: list[Event] = []
    if answer := _parse_answer(form, callback.after_gather and not has_ended):
        text, fields = answer
        turn_id = compute_turn_id(f"user {token}", None) if token else None
        events.append(build_turn(call, "user", text, turn_id=turn_id, **fields, **shared))
    if has_ended:
        events.append(parse_event({"type": "end", "dialog_id": call, "bot_id": callback.bot_id}))
    elif callback.reply:
        turn_id = compute_turn_id(f"bot {token}", None) if token else None
        events.append(build_turn(call, "bot", callback.reply, turn_id=turn_id, **shared))
    return events


def _parse_answer(
    form: dict[str, str], expected: bool
) -> tuple[str | None, dict[str, object]] | None:
    if speech := form.get("SpeechResult"):
        try:
            confidence = float(form["Confidence"]) if form.get("Confidence") else None
        except ValueError:
            raise InputError("field `form.Confidence`: expected a number") from None
        return speech, {"modality": "speech", "asr_confidence": confidence}
    if (digits := form.get("Digits")) and digits != "hangup":
        return digits, {"modality": "dtmf"}
    return (None, {"status": "no_input"}) if expected else None
