"""What a bot calls."""

import logging
import os
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, Self

import httpx
import msgspec
from msgspec import Struct

from turnwatch.client.sender import EVENTS_PATH, Sender
from turnwatch_core.errors import InputError
from turnwatch_core.events import Role, decode_json, parse_event
from turnwatch_core.tool_calls import is_error_result

log = logging.getLogger("turnwatch")


class Decision(Struct, frozen=True):
    """The answer to `Client.route`. On `no_decision`, the bot carries on."""

    decision: Literal["continue", "handoff", "wait", "no_decision"] = "no_decision"
    risk: float | None = None
    agent_id: str | None = None
    category: str | None = None
    reasons: list[str] | None = None
    team: str | None = None
    cause: str | None = None  # of a `wait`


class ToolOutcome(Struct):
    """Set `result` to what the tool returned. It is sent only if it reports an error."""

    result: object = None


class Client:
    """Reports a bot's dialogs. Once built it never raises, and only `route` waits.

    Problems go to the `turnwatch` logger. Safe to share between threads and across a fork.
    """

    def __init__(
        self, url: str = "http://127.0.0.1:8400", token: str | None = None, **shared: str
    ) -> None:
        """`shared` fields, such as `channel`, go with every turn; `bot_id` with every event."""
        token = token or os.environ.get("TURNWATCH_API_TOKEN")
        if not (token and token.isascii() and token.isprintable()):
            raise InputError("give the client a token, or set TURNWATCH_API_TOKEN")
        if not url.startswith(("http://", "https://")):
            raise InputError("the client's URL must start with http:// or https://")
        self._url, self._token, self._shared = url, token, shared
        self._process_sender = Sender(url, token)
        self._invalid_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def dropped(self) -> int:
        """Events given up on: invalid ones, and those that an outage left no room for."""
        return self._invalid_count + self._sender.dropped

    def turn(
        self, dialog_id: str | int, role: Role, text: str | None = None, **fields: Any
    ) -> None:
        self._enqueue(EVENTS_PATH, self._build_turn(dialog_id, role, text, fields))

    @contextmanager
    def tool_call(
        self, dialog_id: str | int, name: str, arguments: object = None, **fields: Any
    ) -> Iterator[ToolOutcome]:
        """Report the tool call in the `with` block. An exception is recorded and propagates."""
        outcome, error, started_at = ToolOutcome(), None, time.monotonic()
        try:
            yield outcome
            error = outcome.result if is_error_result(outcome.result) else None
        except BaseException as exception:
            error = f"{type(exception).__name__}: {exception}"
            raise
        finally:
            call = {"name": name, "arguments": arguments, "error": error}
            call["status"] = "error" if error else "ok"
            call["duration"] = round(time.monotonic() - started_at, 3)
            self.turn(dialog_id, "bot", tool_calls=[call], **fields)

    def end(self, dialog_id: str | int, **labels: Any) -> None:
        self._enqueue_event("end", dialog_id, {"timestamp": time.time()} | labels)

    def feedback(self, dialog_id: str | int, **labels: Any) -> None:
        self._enqueue_event("feedback", dialog_id, labels)

    def assign(self, dialog_id: str | int, agent_id: str | int | None, **fields: Any) -> None:
        """Say who has the dialog now: an agent, or None for the bot."""
        defaults = {"agent_id": agent_id, "timestamp": time.time()}
        self._enqueue_event("assignment", dialog_id, defaults | fields)

    def messages(self, dialog_id: str | int, messages: Iterable[object], **fields: Any) -> None:
        """An LLM bot's history, as dicts or the OpenAI library's objects."""
        # Dated now, so that it precedes the next `route` however long it is queued.
        payload = {"timestamp": time.time(), "dialog_id": dialog_id, "messages": messages}
        self._enqueue("/v1/connectors/openai", self._shared | payload | fields)

    def livekit(self, room: str, event: object, **fields: Any) -> None:
        """An event of a LiveKit agent's session, as a dict or the library's object."""
        payload = self._shared | fields | {"room": room, "event": event}
        self._enqueue("/v1/connectors/livekit", payload)

    def twilio(self, form: Mapping[str, str], reply: str | None = None, **fields: Any) -> None:
        """A Twilio callback's form, and what the IVR says next."""
        fields["idempotency_token"] = fields.get("idempotency_token") or uuid.uuid4().hex
        self._enqueue(
            "/v1/connectors/twilio", self._shared | fields | {"form": form, "reply": reply}
        )

    def route(
        self, dialog_id: str | int, text: str | None = None, timeout: float = 1.5, **fields: Any
    ) -> Decision:
        """Report the customer's turn, and wait up to `timeout` seconds to hear who answers."""
        body, sender = (
            self._encode(EVENTS_PATH, self._build_turn(dialog_id, "user", text, fields)),
            self._sender,
        )
        if body is None:
            return Decision()
        if not sender.is_failing:
            deadline = time.monotonic() + timeout
            sender.flush(timeout / 3)  # the score should know the bot's last reply
            try:
                remaining = max(0.001, deadline - time.monotonic())
                response = sender.http.post("/v1/route", content=body, timeout=remaining)
                return msgspec.json.decode(response.raise_for_status().content, type=Decision)
            except (httpx.HTTPError, msgspec.DecodeError, RuntimeError) as error:
                log.warning("No decision from Turnwatch: %s", type(error).__name__)
        sender.put(EVENTS_PATH, body)  # its id makes this a duplicate if it did arrive
        return Decision()

    def flush(self, timeout: float = 5) -> bool:
        """Wait until nothing is queued. False if time ran out."""
        return self._sender.flush(timeout)

    def close(self, timeout: float = 5) -> None:
        self._sender.close(timeout)

    @property
    def _sender(self) -> Sender:
        if self._process_sender.pid != os.getpid():  # threads do not survive a fork
            self._process_sender = Sender(self._url, self._token)
        return self._process_sender

    def _build_turn(
        self, dialog_id: str | int, role: Role, text: str | None, fields: dict[str, Any]
    ) -> dict[str, Any]:
        """With an id and a time, so that sending it twice or late does no harm."""
        defaults = {"turn_id": uuid.uuid4().hex, "timestamp": time.time()}
        given = {name: value for name, value in fields.items() if value is not None}
        return (
            defaults | self._shared | given | {"dialog_id": dialog_id, "role": role, "text": text}
        )

    def _enqueue_event(self, kind: str, dialog_id: str | int, fields: dict[str, Any]) -> None:
        identity = {"type": kind, "dialog_id": dialog_id, "bot_id": self._shared.get("bot_id")}
        self._enqueue(EVENTS_PATH, identity | fields)

    def _enqueue(self, path: str, payload: Mapping[str, Any]) -> None:
        if body := self._encode(path, payload):
            self._sender.put(path, body)

    def _encode(self, path: str, payload: Mapping[str, Any]) -> bytes | None:
        try:
            body = msgspec.json.encode(payload, enc_hook=_to_builtin)
            if path == EVENTS_PATH:  # one bad event would have its whole batch refused
                return msgspec.json.encode(parse_event(decode_json(body)))
            return body
        except (TypeError, ValueError, RecursionError) as error:
            log.error("Not sent to Turnwatch: %s", error)
            self._invalid_count += 1
            return None


def _to_builtin(value: Any) -> object:
    """Web frameworks' forms, pydantic's models and numpy's numbers."""
    if isinstance(value, Mapping):
        return dict(value.items())
    for method in ("model_dump", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"cannot send a {type(value).__name__}")
