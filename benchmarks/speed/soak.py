"""Twenty minutes of traffic in which dialogs come, go and are forgotten. Memory should level."""

import uvloop

from benchmarks.speed import systems
from benchmarks.speed.traffic import Dialogs, TrafficGenerator
from tests.support.server import Server
from turnwatch_core.events import Event

OPEN_DIALOGS, RATE, MINUTES = 300, 100, 20
CONFIG = 'idle_seconds = 30\nremember_seconds = 60\npolicy.mode = "live"'


def run(dialogs: Dialogs, scale: float) -> None:
    with systems.start_embedded(CONFIG) as server:
        uvloop.run(run_soak(server, dialogs, max(1, int(MINUTES * scale))))


async def run_soak(server: Server, dialogs: Dialogs, minutes: int) -> None:
    async def send(event: Event, _: float) -> None:
        await systems.post_with_retry(http, "/v1/events", event)

    events = iter(TrafficGenerator(dialogs, OPEN_DIALOGS))
    async with systems.open_session(server) as http:
        for minute in range(1, minutes + 1):
            await systems.send_at_rate(events, RATE, 60, send)
            resident = systems.format_by_role(systems.get_resident_megabytes())
            print(f"  minute {minute}, MB: {resident}", flush=True)
