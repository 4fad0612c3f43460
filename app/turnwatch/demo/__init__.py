"""`turnwatch demo`: the real system, with simulated customers, bots and agents."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from turnwatch.bootstrap import server
from turnwatch.bootstrap.embedded import open_embedded_gateway
from turnwatch.demo.simulator import simulate_traffic
from turnwatch.services.gateway import Gateway
from turnwatch_core.settings import Policies, Settings


def run_demo(configured: Settings) -> None:
    with tempfile.TemporaryDirectory(prefix="turnwatch-demo-") as directory:
        # Only these carry over: simulated dialogs must never reach a real database or webhook.
        settings = Settings.model_construct(
            host=configured.host,
            port=configured.port,
            model=configured.model,
            api_token=configured.api_token,
            data_dir=Path(directory),
            policy=Policies(mode="live"),
        )
        server.serve(settings, _open_simulated_gateway, simulate_traffic)


@contextmanager
def _open_simulated_gateway(settings: Settings) -> Iterator[Gateway]:
    with open_embedded_gateway(settings) as gateway:
        gateway.simulated = True
        yield gateway
