"""A simulated contact centre that plays model-written dialogs through the real API."""

import asyncio
import itertools
import logging
import random
import time
from importlib.resources import as_file, files
from typing import Any

import httpx
import msgspec
import tenacity

from turnwatch.demo import history
from turnwatch.demo.scripts import AGENT_SCRIPT, RESCUED_LABELS, build_turns
from turnwatch.services.gateway import Gateway
from turnwatch_core.dialogs import Dialog
from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.files import read_dialogs

log = logging.getLogger(__name__)

# A dialog lasts half a minute or more, so even if every one were handed off, each
# bot would stay under the storm brake's 50 a minute.
_CONCURRENT_DIALOGS = 28
_SECONDS_PER_TURN = (3.0, 6.0)
_MAX_UNDELAYED_TURNS = 6  # so that the console is busy from the first second
_PICKUP_SECONDS = 18  # time enough to see a handoff, and to claim it
_MAX_AGENT_POLLS = 8
_RETRY_DELAY_SECONDS = 2
_ROSTER = {
    "billing-1": ["billing", "refund"],
    "billing-2": ["billing", "cancellation"],
    "general-1": ["information", "claim", "other"],
    "orders-1": ["order", "delivery"],
    "orders-2": ["delivery", "booking"],
    "support-1": ["technical", "account"],
    "support-2": ["technical", "cancellation"],
}


async def simulate_traffic(gateway: Gateway, url: str) -> None:
    with as_file(files(__package__) / "dialogs.jsonl") as path:
        scripts = list(read_dialogs(path))
    headers = {"authorization": f"Bearer {gateway.api_token}"}
    async with httpx.AsyncClient(
        base_url=url, headers=headers, timeout=30, trust_env=False
    ) as http:
        simulator = _Simulator(http, scripts)
        for agent_id, skills in _ROSTER.items():
            await simulator.call("PUT", f"/v1/agents/{agent_id}", {"capacity": 3, "skills": skills})
        async with asyncio.TaskGroup() as group:
            for _ in range(_CONCURRENT_DIALOGS):
                group.create_task(simulator.play_dialogs())
            for events in history.iter_past_dialogs(scripts, time.time()):
                await simulator.call("POST", "/v1/events", events)


def _log_repeated_failure(state: tenacity.RetryCallState) -> None:
    """One failure is usual: the server stops before the demo does."""
    if state.attempt_number > 1 and state.outcome:
        log.warning("A request of the demo failed (%r); trying again", state.outcome.exception())


class _Simulator:
    def __init__(self, http: httpx.AsyncClient, scripts: list[Dialog]) -> None:
        self._http = http
        # In the file's order, which spreads the failing dialogs evenly among the good ones.
        self._scripts = enumerate(itertools.cycle(scripts), 1)

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type((httpx.TransportError, UnavailableError)),
        wait=tenacity.wait_fixed(_RETRY_DELAY_SECONDS),
        before_sleep=_log_repeated_failure,
    )
    async def call(self, method: str, path: str, body: object = None) -> Any:
        """Like a real bot, retries through overload. Any other error status stops the demo."""
        response = await self._http.request(method, path, content=msgspec.json.encode(body))
        if response.is_success:
            return response.json()
        error_type = UnavailableError if response.status_code in (429, 503) else InputError
        raise error_type(f"the demo's {method} {path} got {response.status_code} {response.text}")

    async def play_dialogs(self) -> None:
        for number, script in self._scripts:
            rng = random.Random(number)
            undelayed_turns = (
                rng.randint(1, _MAX_UNDELAYED_TURNS) if number <= _CONCURRENT_DIALOGS else 1
            )
            await self._play_dialog(f"simulated-{number:04}", script, rng, undelayed_turns)

    async def _play_dialog(
        self, dialog_id: str, script: Dialog, rng: random.Random, undelayed_turns: int
    ) -> None:
        result: dict[str, Any] = {}
        for number, turn in enumerate(build_turns(script, dialog_id, rng), 1):
            result = await self.call("POST", "/v1/route", turn)
            if number >= undelayed_turns:
                await _sleep_between_turns(rng)
            if result["decision"] == "handoff":
                break
        end = msgspec.to_builtins(script.labels) | {"type": "end", "dialog_id": dialog_id}
        if result["handoff_id"] and (agent_id := await self._wait_for_agent(dialog_id, rng)):
            await self._play_agent_script(dialog_id, agent_id, rng)
            end |= RESCUED_LABELS
        await self.call("POST", "/v1/events", end)

    async def _wait_for_agent(self, dialog_id: str, rng: random.Random) -> str | None:
        path = f"/v1/handoffs?dialog_id={dialog_id}&status=transferred"
        for _ in range(_MAX_AGENT_POLLS):
            if handoffs := (await self.call("GET", path))["handoffs"]:
                return str(handoffs[0]["agent_id"])
            await _sleep_between_turns(rng)
        return None

    async def _play_agent_script(self, dialog_id: str, agent_id: str, rng: random.Random) -> None:
        await asyncio.sleep(_PICKUP_SECONDS)
        for number, (role, text) in enumerate(AGENT_SCRIPT):
            turn = {"dialog_id": dialog_id, "role": role, "text": text, "agent_id": agent_id}
            await self.call("POST", "/v1/events", turn | {"turn_id": f"rescue-{number}"})
            await _sleep_between_turns(rng)


async def _sleep_between_turns(rng: random.Random) -> None:
    await asyncio.sleep(rng.uniform(*_SECONDS_PER_TURN))
