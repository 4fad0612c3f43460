"""Keeping the live state current, and streaming its changes to each console."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec

from turnwatch.api.access import Caller
from turnwatch.api.console.ranking import MAX_DIALOGS, LiveRanking
from turnwatch.api.console.team import TeamState, TeamView
from turnwatch.services.gateway import Gateway
from turnwatch_core.bot_limits import BotLimit
from turnwatch_core.errors import UnavailableError
from turnwatch_core.records import DialogStatus, Record
from turnwatch_core.sections import POLICY
from turnwatch_core.settings import Policies

_PUSH_INTERVAL_SECONDS = 0.1
_HEARTBEAT_INTERVAL_SECONDS = 1.0
_TEAM_INTERVAL_SECONDS = 0.5
_RECONCILE_INTERVAL_SECONDS = 30
_STORAGE_TIMEOUT_SECONDS = 5
_MAX_ALERTS = 100


class _LiveState:
    """The ranking and the team state, updated from the feed until `task` is cancelled."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._team = TeamState()
        self.ranking = LiveRanking()
        self._team_views: dict[BotLimit, TeamView] = {}
        self._read_limits: set[BotLimit] = set()  # since the last refresh
        self.problems: list[str] = []
        self.complete_at: float | None = None  # when it last had every open dialog and no problem
        self._storage_problem: str | None = None
        self._has_read_storage = False
        self.task = asyncio.create_task(self._run())

    @property
    def is_listable(self) -> bool:
        """False during the first read of storage, when an empty ranking would mislead."""
        return self._has_read_storage or self._storage_problem is not None

    def get_team_view(self, bots: BotLimit) -> TeamView:
        """The same object until it changes."""
        self._read_limits.add(bots)
        if bots not in self._team_views:
            self._team_views[bots] = self._build_team_view(bots)
        return self._team_views[bots]

    def _build_team_view(self, bots: BotLimit) -> TeamView:
        view = self._team.build_view(self.ranking.iter_open_dialogs(bots), time.time(), bots)
        previous = self._team_views.get(bots, view)
        return previous if previous == view else view

    async def _run(self) -> None:
        with self._gateway.runtime.feed.subscribe(self._apply_records):
            async with asyncio.TaskGroup() as group:
                group.create_task(self._refresh_periodically())
                group.create_task(self._reconcile_periodically())

    def _apply_records(self, records: Sequence[Record]) -> None:
        self.ranking.apply_records(records, time.monotonic())
        self._team.apply_records(records)

    async def _refresh_periodically(self) -> None:
        while True:
            started_at = time.thread_time()
            self._refresh()
            # However large the roster, nine tenths of the event loop stay with the traffic.
            await asyncio.sleep(max(_TEAM_INTERVAL_SECONDS, 9 * (time.thread_time() - started_at)))

    def _refresh(self) -> None:
        self._team_views = {bots: self._build_team_view(bots) for bots in self._read_limits}
        self._read_limits = set()
        problems = {*self._gateway.runtime.get_problems(), self._storage_problem}
        self.problems = sorted(filter(None, problems))
        if self._has_read_storage and not self.problems:
            self.complete_at = time.time() - self._gateway.runtime.get_lag()

    async def _reconcile_periodically(self) -> None:
        """Often at first: what was published just before the subscription is not yet stored."""
        delay_seconds = 1
        while True:
            await self._reconcile()
            self._refresh()
            await asyncio.sleep(1 if self._storage_problem else delay_seconds)
            delay_seconds = min(2 * delay_seconds, _RECONCILE_INTERVAL_SECONDS)

    async def _reconcile(self) -> None:
        queries = self._gateway.queries
        # The read goes on after this: another thread would only hang beside it.
        timeout = asyncio.get_running_loop().call_later(
            _STORAGE_TIMEOUT_SECONDS, self._report_storage_timeout
        )
        try:
            open_dialogs = await asyncio.to_thread(queries.list_open_dialogs, MAX_DIALOGS)
            handoffs = await asyncio.to_thread(queries.list_open_handoffs)
            attention = await asyncio.to_thread(queries.list_attention)
            self._team.stored = await asyncio.to_thread(
                lambda: [
                    *queries.list_agents(),
                    *queries.list_alerts(_MAX_ALERTS),
                    queries.get_controls(),
                ]
            )
        except UnavailableError as error:
            self._storage_problem = str(error)
        else:
            self._storage_problem, self._has_read_storage = None, True
            self.ranking.reconcile(open_dialogs, [*handoffs, *attention], time.monotonic())
        finally:
            timeout.cancel()

    def _report_storage_timeout(self) -> None:
        self._storage_problem = f"ClickHouse has not answered within {_STORAGE_TIMEOUT_SECONDS} s"


class SharedLiveState:
    """One subscription for all consoles, and none while no console is open."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._state: _LiveState | None = None
        self._reader_count = 0

    def get_dialog(self, dialog_id: str, episode: int | None) -> DialogStatus | None:
        """What an open console shows of it, which storage may not have yet."""
        if self._state is None or episode is None:
            return None
        return self._state.ranking.get_dialog(dialog_id, episode)

    @contextmanager
    def acquire(self) -> Iterator[_LiveState]:
        if self._state is None or self._state.task.done():
            self._state = _LiveState(self._gateway)
        self._reader_count += 1
        try:
            yield self._state
        finally:
            self._reader_count -= 1
            if not self._reader_count:
                self._state.task.cancel()
                self._state = None


async def stream_updates(
    shared_state: SharedLiveState, caller: Caller, is_stopping: Callable[[], bool]
) -> AsyncIterator[bytes]:
    """Server-sent events. Nothing queues: a slow console gets fewer and larger ones."""
    cursor: int | None = None
    team: TeamView | None = None
    heartbeat_due = 0.0
    with shared_state.acquire() as state:
        while caller.is_authorised() and not is_stopping() and not state.task.done():
            update: dict[str, Any] = {}
            if (view := state.get_team_view(caller.bots)) is not team:
                update["team"] = team = view
            if state.is_listable and cursor != state.ranking.version:
                update["changes"], cursor = (
                    state.ranking.get_changes_since(cursor, caller.bots),
                    state.ranking.version,
                )
            if update or time.monotonic() >= heartbeat_due:
                update["heartbeat"] = _build_heartbeat(state, caller)
                heartbeat_due = time.monotonic() + _HEARTBEAT_INTERVAL_SECONDS
                # FastAPI's own framing would decode, split and re-encode megabytes on the loop.
                yield b"data: %b\n\n" % msgspec.json.encode(update)
            await asyncio.sleep(_PUSH_INTERVAL_SECONDS)


def _build_heartbeat(state: _LiveState, caller: Caller) -> dict[str, Any]:
    gateway = caller.gateway
    return {
        "now": time.time(),
        "lag": gateway.runtime.get_lag(),
        "problems": state.problems,
        "complete_at": state.complete_at,
        "last_turn_at": state.ranking.get_last_turn_time(caller.bots),
        "risk_floor": state.ranking.risk_floor,
        "name": caller.name,
        "role": caller.role,
        "bots": caller.bots and sorted(caller.bots),
        "mode": _summarise_mode(gateway.sections.get_value(POLICY), caller.bots),
        "simulated": gateway.simulated,
    }


def _summarise_mode(policy: Policies, bots: BotLimit) -> str:
    bot_ids = [None, *policy.bots] if bots is None else [*bots]
    modes = {policy.resolve(bot_id, None).mode for bot_id in bot_ids}
    modes |= {queue.mode for queue in policy.queues.values() if "mode" in queue.model_fields_set}
    return modes.pop() if len(modes) == 1 else "mixed"
