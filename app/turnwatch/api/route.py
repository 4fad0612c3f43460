"""For bots that ask before they reply."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request, Response
from msgspec.structs import asdict

from turnwatch.api.access import BotSender
from turnwatch.api.bodies import build_response, read_body
from turnwatch.api.events import IdempotencyKey
from turnwatch.api.openapi import describe_route
from turnwatch.api.turn_route import TurnRoute
from turnwatch.services.gateway import Gateway
from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.events import Turn, decode_json, parse_event
from turnwatch_core.records import Duplicate, Record, RouteDecision, ScoredTurn
from turnwatch_streams.step.identity import is_stored_as

router = APIRouter(tags=["bots"], route_class=TurnRoute)

_POLL_INTERVAL_SECONDS = 0.05
_DECISION_FIELDS = ("decision", "agent_id", "team", "cause")
_SCORE_FIELDS = tuple(ScoredTurn(Turn("-", "user"), 0).format_score())


@router.post("/v1/route", openapi_extra=describe_route(request_type=Turn))
async def route_turn(
    caller: BotSender, request: Request, idempotency_key: IdempotencyKey = None
) -> Response:
    """Accept one turn, and answer with its score and a `decision`.

    `continue`: the bot carries on. `handoff`: transfer now, to `agent_id` or `team` if set.
    `wait`: a person is needed, and `cause` says why there is none yet.
    `no_decision`: the deadline passed, or the turn is not `final`; carry on.
    """
    turn, gateway = parse_event(decode_json(await read_body(request))), caller.gateway
    if not isinstance(turn, Turn):
        raise InputError("field `type`: only a turn can be routed")
    deadline = time.monotonic() + gateway.settings.route_deadline_seconds
    pending = _PendingDecision(gateway, turn)
    with gateway.runtime.feed.subscribe(pending.apply_records):
        await gateway.ingest([turn], idempotency_key)
        if turn.final:
            with suppress(TimeoutError, UnavailableError):
                await asyncio.wait_for(pending.wait_for_decision(), deadline - time.monotonic())
    return build_response(pending.build_body())


class _PendingDecision:
    """Results come from the feed, except for the score of a retry, which is in storage."""

    def __init__(self, gateway: Gateway, turn: Turn) -> None:
        self._queries = gateway.queries
        self._turn = turn
        self._changed = asyncio.Event()
        self._key: tuple[int, str] | None = None  # the episode and id under which it is stored
        self._is_retry = False
        self._score: dict[str, Any] | None = None
        # Of any turn with this `dialog_id`: in a cluster, a decision can precede its score.
        self._decisions: dict[tuple[int, str] | None, RouteDecision] = {}

    def apply_records(self, records: Sequence[Record]) -> None:
        dialog_id = self._turn.dialog_id
        for record in records:
            match record:
                case ScoredTurn() if self._is_own_result(record.event):
                    self._score = record.format_score()
                    self._set_key(record, record.event.turn_id)
                case Duplicate() if self._is_own_result(record):
                    self._is_retry = True
                    self._set_key(record, record.turn_id)
                case RouteDecision() if record.dialog_id == dialog_id:
                    self._decisions[record.episode, record.turn_id] = record
                case _:
                    continue
            self._changed.set()

    async def wait_for_decision(self) -> None:
        while not (self._score and self._key in self._decisions):
            with suppress(TimeoutError):
                timeout_seconds = _POLL_INTERVAL_SECONDS if self._is_retry else None
                await asyncio.wait_for(self._changed.wait(), timeout_seconds)
            self._changed.clear()
            if self._key and not self._score:
                dialog_id, (episode, turn_id) = self._turn.dialog_id, self._key
                stored = await asyncio.to_thread(
                    self._queries.get_turn, dialog_id, turn_id, episode
                )
                self._score = self._score or stored

    def build_body(self) -> dict[str, Any]:
        score = self._score or {"dialog_id": self._turn.dialog_id, "turn_id": self._turn.turn_id}
        found = self._decisions.get(self._key)
        decision = asdict(found) if found else {"decision": "no_decision"}
        return {name: score.get(name) for name in _SCORE_FIELDS} | {
            name: decision.get(name) for name in _DECISION_FIELDS
        }

    def _is_own_result(self, result: Turn | Duplicate) -> bool:
        """The arrival tells it from another bot's or episode's turn with the same ids."""
        turn = self._turn
        if result.arrival != turn.arrival or result.dialog_id != turn.dialog_id:
            return False
        return self._key is None and is_stored_as(turn, result.turn_id)

    def _set_key(self, result: ScoredTurn | Duplicate, turn_id: str) -> None:
        self._key = result.episode, turn_id
        if not result.awaits_decision:
            self._decisions[self._key] = RouteDecision(self._turn.dialog_id, turn_id)
