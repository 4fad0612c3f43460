"""Many customers ask for a person at once: `python -m benchmarks.deliveries`."""

import argparse
import asyncio
import socket
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
import uvloop
from aiohttp import web

from tests.support.pipeline import Pipeline, make_end, make_request, make_user_turn
from tests.support.receiver import SECRET
from tests.support.scripted import ScriptedServer
from turnwatch_core.messages import SetAgent
from turnwatch_core.records import AgentProfile

BOT_COUNT, AGENT_COUNT, REQUEST_EVENTS = 25, 20, 500
TIMEOUT_SECONDS = 1200
CONFIG = """
policy.mode = "live"
webhooks.benchmark = {{url = "http://127.0.0.1:{port}/", secret = "{secret}", events = ["handoff"]}}
"""


def make_requests(count: int) -> list[dict]:
    return [make_request(f"d{index}", bot_id=f"bot{index % BOT_COUNT}") for index in range(count)]


def measure_queue(count: int) -> None:
    """The step and the coordinator alone, while a few agents serve a long queue one by one."""
    pipeline = Pipeline(policy={"mode": "live"})
    for index in range(AGENT_COUNT):
        pipeline.run_command(SetAgent, AgentProfile(agent_id=f"a{index}"))
    started_at = time.process_time()
    for event in make_requests(count):
        pipeline.send(event)
        pipeline.now += 0.001
    for index in range(count):
        pipeline.send(make_end(f"d{index}"))
    microseconds = (time.process_time() - started_at) / count * 1e6
    print(f"a queue of {count:,}: {microseconds:,.0f} µs of CPU a handoff")


async def measure_burst(count: int, delay_seconds: float, restart: bool) -> None:
    webhook_ids, route_seconds, decisions = set(), [], Counter()

    async def receive(request: web.BaseRequest) -> web.Response:
        await request.read()
        await asyncio.sleep(delay_seconds)
        webhook_ids.add(request.headers["webhook-id"])
        return web.Response(status=204)

    def send_and_route(server: ScriptedServer) -> float:
        """Returns the server's CPU seconds."""
        events, deadline = make_requests(count), time.monotonic() + TIMEOUT_SECONDS
        baseline_seconds = get_cpu_seconds(server)
        for start in range(0, count, REQUEST_EVENTS):
            server.send(*events[start : start + REQUEST_EVENTS])
        if restart:
            server.kill()
            server.start()
        while len(webhook_ids) < count and time.monotonic() < deadline:
            turn = make_user_turn(dialog_id=f"probe{len(route_seconds)}")
            response = server.http.post("/v1/route", json=turn)
            route_seconds.append(response.elapsed.total_seconds())
            decisions[response.json().get("decision")] += 1
            time.sleep(0.2)
        return get_cpu_seconds(server) - baseline_seconds

    await (receiver := web.ServerRunner(web.Server(receive))).setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(receiver, listener).start()
    config = CONFIG.format(port=listener.getsockname()[1], secret=SECRET)
    with tempfile.TemporaryDirectory() as path, ScriptedServer(Path(path), config) as server:
        started_at = time.monotonic()
        cpu_seconds = await asyncio.to_thread(send_and_route, server)
        elapsed_seconds = time.monotonic() - started_at
    await receiver.cleanup()
    route_seconds.sort()
    print(
        f"{len(webhook_ids):,} of {count:,} delivered in {elapsed_seconds:.0f} s, "
        f"{cpu_seconds / count * 1000:.1f} ms of CPU each; /v1/route: median "
        f"{route_seconds[len(route_seconds) // 2] * 1000:.0f} ms, "
        f"worst {route_seconds[-1] * 1000:.0f} ms, {dict(decisions)}"
    )


def get_cpu_seconds(server: ScriptedServer) -> float:
    return sum(psutil.Process(server.process.pid).cpu_times()[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[1000, 10_000])
    parser.add_argument("--delay", type=float, default=0, help="seconds that the receiver takes")
    parser.add_argument("--restart", action="store_true", help="kill -9 after the last request")
    parser.add_argument("--queue", action="store_true", help="time the coordinator's queue instead")
    arguments = parser.parse_args()
    for count in arguments.counts:
        if arguments.queue:
            measure_queue(count)
        else:
            uvloop.run(measure_burst(count, arguments.delay, arguments.restart))


if __name__ == "__main__":
    main()
