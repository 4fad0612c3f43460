"""From a turn's scheduled send to its handoff's webhook, and to the answer of /v1/route."""

import asyncio
import gc
import socket
import time
from collections.abc import Iterator
from statistics import quantiles

import msgspec
import uvloop
from aiohttp import ClientSession, web

from benchmarks.speed import systems
from benchmarks.speed.tables import print_table
from benchmarks.speed.traffic import Dialogs, TrafficGenerator, count_turns
from tests.support.receiver import SECRET
from tests.support.server import Server
from turnwatch_core.events import Event, Turn

OPEN_DIALOGS, RATE, SECONDS = 5000, 500, 30
ROUTE_RATE, ROUTE_SECONDS = 25, 8
# Of customers' turns, so that there are enough handoffs for a percentile.
OPERATOR_REQUEST_STRIDE = 12
ROW_NAMES = (
    f"turn to webhook, at {RATE} turns/s",
    "handoffs timed",
    "CPU µs a turn",
    f"`POST /v1/route`, at {ROUTE_RATE} a second",
)
CONFIG = """
policy.mode = "live"
routing.storm_per_minute = 1_000_000
webhooks.benchmark = {{url = "http://127.0.0.1:{port}/", secret = "{secret}", events = ["handoff"]}}
"""


def run(dialogs: Dialogs, scale: float) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = CONFIG.format(port=listener.getsockname()[1], secret=SECRET)
        with systems.start_embedded(config) as server:
            embedded = uvloop.run(measure_latency(server, listener.dup(), dialogs, scale))
        with systems.start_kafka() as (broker, _), systems.start_cluster(broker, config) as server:
            cluster = uvloop.run(measure_latency(server, listener.dup(), dialogs, scale))
    header = ["median, 99th percentile, worst", "embedded", "cluster"]
    print_table(header, zip(ROW_NAMES, embedded, cluster, strict=True))


async def measure_latency(
    server: Server, listener: socket.socket, dialogs: Dialogs, scale: float
) -> list[str]:
    """A cell for each of `ROW_NAMES`."""
    due_at: dict[tuple[str, str], float] = {}
    delays: list[float] = []

    async def receive(request: web.BaseRequest) -> web.Response:
        cause = msgspec.json.decode(await request.read())["data"]["recent_turns"][-1]
        if due := due_at.pop((cause["dialog_id"], cause["turn_id"]), None):
            delays.append(time.perf_counter() - due)
        return web.Response(status=204)

    async def send(event: Event, due: float) -> None:
        if isinstance(event, Turn):
            due_at[event.dialog_id, event.turn_id] = due
        await systems.post_with_retry(http, "/v1/events", event)

    await (receiver := web.ServerRunner(web.Server(receive))).setup()
    await web.SockSite(receiver, listener).start()
    traffic = TrafficGenerator(dialogs, int(OPEN_DIALOGS * scale))
    initial_events, events = traffic.build_initial_events(), inject_operator_requests(iter(traffic))
    gc.freeze()  # the generator's own pauses would count as the server's
    async with systems.open_session(server) as http:
        await systems.send_unthrottled(http, initial_events)
        await systems.wait_for_stored_turns(
            systems.open_database(server), count_turns(initial_events)
        )
        await systems.send_at_rate(events, RATE, 5, send)  # initial checkpoints drain
        delays.clear()
        before = systems.get_cpu_seconds()
        await systems.send_at_rate(events, RATE, SECONDS * scale, send)
        used = systems.measure_cpu_per_turn(before, int(RATE * SECONDS * scale))
        await wait_for_last_delay(delays)
        cells = [format_delays(delays), f"{len(delays):,}", systems.format_by_role(used)]
        cells.append(await measure_route(http, events, ROUTE_SECONDS * scale))
    await receiver.cleanup()
    return cells


async def wait_for_last_delay(delays: list[float]) -> None:
    """A server that has fallen behind delivers its slowest handoffs after the load has ended."""
    previous_count = -1
    while len(delays) > previous_count:
        previous_count = len(delays)
        await asyncio.sleep(1)


async def measure_route(http: ClientSession, events: Iterator[Event], seconds: float) -> str:
    delays, decisions = [], []

    async def request_route(turn: Event, due: float) -> None:
        answer = await systems.post_with_retry(http, "/v1/route", turn)
        delays.append(time.perf_counter() - due)
        decisions.append(msgspec.json.decode(answer)["decision"])

    turns = (event for event in events if isinstance(event, Turn))
    await systems.send_at_rate(turns, ROUTE_RATE, seconds, request_route)
    undecided_count = decisions.count("no_decision")
    return format_delays(delays) + (f" ({undecided_count} undecided)" if undecided_count else "")


def inject_operator_requests(events: Iterator[Event]) -> Iterator[Event]:
    for index, event in enumerate(events):
        if (
            isinstance(event, Turn)
            and event.role == "user"
            and index % OPERATOR_REQUEST_STRIDE == 0
        ):
            event.operator_request = True
        yield event


def format_delays(delays: list[float]) -> str:
    percentiles = quantiles([1000 * delay for delay in delays], n=100, method="inclusive")
    return f"{percentiles[49]:.0f}, {percentiles[98]:.0f}, {1000 * max(delays):.0f} ms"
