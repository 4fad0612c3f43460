import asyncio
import time

from turnwatch.services.gateway import Gateway
from turnwatch_core.events import Turn
from turnwatch_core.settings import Settings


class Log(list):
    async def submit(self, events):
        self.extend(events)


def test_a_large_body_does_not_block_others_and_arrivals_stay_in_order():
    log, text = Log(), "card 4111 1111 1111 1111, " * 1000
    gateway = Gateway(Settings(), log, None, "token", b"key", sections=None)

    async def send_both():
        large = [Turn("large", "user", text) for _ in range(5)]
        await asyncio.gather(gateway.ingest(large), gateway.ingest([Turn("small", "user", "hi")]))

    asyncio.run(send_both())
    assert [turn.dialog_id for turn in log] == ["small"] + ["large"] * 5
    assert log[0].arrival <= log[1].arrival <= time.time()
    assert not any("4111" in turn.text for turn in log)
