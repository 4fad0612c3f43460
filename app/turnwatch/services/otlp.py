"""Feeds OTLP requests to the trace assembler, and its turns and diagnoses to the logs."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import copy

from turnwatch.services.gateway import Gateway
from turnwatch_core.bot_limits import BotLimit, enforce_bot_limit, is_bot_allowed
from turnwatch_core.errors import ForbiddenBotError, UnavailableError
from turnwatch_core.events import Turn
from turnwatch_core.messages import DataProblem
from turnwatch_streams import metrics
from turnwatch_streams.otlp.assembler import Assembled, Problem, TraceAssembler
from turnwatch_streams.otlp.diagnoses import DIAGNOSES
from turnwatch_streams.otlp.wire import decode_log_records, decode_spans

log = logging.getLogger(__name__)

_EXPIRY_INTERVAL_SECONDS = 1
_REPORT_INTERVAL_SECONDS = 300
_TURNS_PER_APPEND = 1000


class OtlpReceiver:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        # One for each limit, so that a sender cannot add spans to another bot's trace.
        self._assemblers: dict[BotLimit, TraceAssembler] = defaultdict(TraceAssembler)
        self._executor = ThreadPoolExecutor(1)  # the only thread that uses the assemblers
        # The assembler ignores a retried span, so its turns wait here until they are durable.
        self._unsent_turns: list[Turn] = []
        self._reported_at: dict[Problem, float] = {}

    async def receive_spans(
        self, body: bytes, content_type: str, bots: BotLimit = None
    ) -> Assembled:
        spans = decode_spans(body, content_type)
        return await self._assemble(
            bots, lambda assembler: assembler.add_spans(spans, time.monotonic())
        )

    async def receive_log_records(
        self, body: bytes, content_type: str, bots: BotLimit = None
    ) -> Assembled:
        records = decode_log_records(body, content_type)
        return await self._assemble(
            bots, lambda assembler: assembler.add_log_records(records, time.monotonic())
        )

    async def expire_periodically(self) -> None:
        while True:
            await asyncio.sleep(_EXPIRY_INTERVAL_SECONDS)
            try:
                await self._expire_traces(time.monotonic())
            except UnavailableError:
                continue  # the turns stay in `_unsent_turns`
            except Exception:  # one trace must not stop the server's task group
                log.exception("Failed to process overdue traces")

    async def flush(self) -> None:
        """Before a shutdown: send the turns of every unfinished trace."""
        try:
            await self._expire_traces(math.inf)
        except UnavailableError as error:
            log.error("The turns of unfinished traces are lost: %s", error)

    async def _expire_traces(self, now: float) -> None:
        for bots in list(self._assemblers):
            await self._assemble(bots, lambda assembler: assembler.expire(now))

    async def _assemble(
        self, bots: BotLimit, run_assembler: Callable[[TraceAssembler], Assembled]
    ) -> Assembled:
        assembler = self._assemblers[bots]
        await self._send_turns()  # during an outage this refuses the request, which bounds memory
        assembled = await asyncio.wrap_future(self._executor.submit(run_assembler, assembler))
        if bots is not None:
            self._reject_other_bots(assembled, bots)
        self._unsent_turns += assembled.turns
        for problem, count in assembled.rejected.items():
            metrics.REJECTED.labels(problem.kind).inc(count)
        await self._send_turns()
        if assembled.rejected:
            await self._report_problems(set(assembled.rejected), bots)
        return assembled

    def _reject_other_bots(self, assembled: Assembled, bots: frozenset[str]) -> None:
        """Only a turn's bot is certain: a parent span that comes later can override a span's."""
        turns, assembled.turns = assembled.turns, []
        for turn in turns:
            try:
                enforce_bot_limit(turn, bots, self._gateway.hash_key)
            except ForbiddenBotError:
                assembled.rejected[Problem("otlp_forbidden_bot", turn.bot_id)] += 1
            else:
                assembled.turns.append(turn)

    async def _send_turns(self) -> None:
        while turns := self._unsent_turns[:_TURNS_PER_APPEND]:
            del self._unsent_turns[:_TURNS_PER_APPEND]
            try:
                await self._gateway.ingest([copy(turn) for turn in turns])  # it masks in place
            except (UnavailableError, asyncio.CancelledError):
                self._unsent_turns[:0] = turns
                raise

    async def _report_problems(self, problems: set[Problem], bots: BotLimit) -> None:
        now = time.monotonic()
        self._reported_at = {
            problem: at
            for problem, at in self._reported_at.items()
            if now - at < _REPORT_INTERVAL_SECONDS
        }
        problems -= self._reported_at.keys()
        if not problems:
            return
        signals = [
            DataProblem(kind, "", bot_id and self._gateway.get_public_id(bot_id))
            for kind, bot_id in problems
        ]
        for signal in signals:
            if not is_bot_allowed(signal.bot_id, bots):  # no alert in another bot's name
                signal.bot_id = None
        await self._gateway.runtime.submit_to_coordinator(signals)
        self._reported_at |= dict.fromkeys(problems, now)
        for signal in signals:
            log.warning("bot_id=%r: %s. %s", signal.bot_id, *DIAGNOSES[signal.kind])
