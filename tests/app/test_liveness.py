"""A worker is restarted when it is stuck, and never for being behind."""

import asyncio
import time
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import yaml

from turnwatch.bootstrap.server import create_probe_app
from turnwatch_streams.runtime.cluster.health import ConsumerHealth, ConsumerStatus

MANIFEST = Path(__file__).parents[2] / "deploy/kubernetes/worker.yaml"


async def fetch_status(app, path):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        return (await client.get(f"http://127.0.0.1{path}")).status_code


@pytest.fixture
def probe(monkeypatch):
    """Runs a consumer for ten minutes, and returns the statuses of the manifest's two probes."""
    deployment = next(yaml.safe_load_all(MANIFEST.read_text()))
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    paths = [container[name]["httpGet"]["path"] for name in ("readinessProbe", "livenessProbe")]
    now = 10_000.0
    monkeypatch.setattr(time, "time", lambda: now)

    def probe(get_positions):
        """`get_positions(now)` gives each partition's `processed_until`; None commits nothing."""
        nonlocal now
        health = ConsumerHealth("dialogs")
        for _ in range(600):
            now += 1
            if (positions := get_positions(now)) is not None:
                statuses = enumerate(ConsumerStatus(now, position) for position in positions)
                health.record_commit({("dialogs", index): status for index, status in statuses})
        service = SimpleNamespace(
            get_problems=lambda: health.get_problems("worker"),
            get_stall_seconds=health.get_stall_seconds,
        )
        return [asyncio.run(fetch_status(create_probe_app(service), path)) for path in paths]

    return probe


@pytest.mark.parametrize(
    ("get_positions", "expected"),
    [
        pytest.param(lambda now: [now, now], [200, 200], id="caught up"),
        pytest.param(lambda now: [], [200, 200], id="no partition assigned"),
        pytest.param(lambda now: [now, now - 3600], [503, 200], id="clearing a backlog"),
        pytest.param(lambda now: [now / 2], [503, 200], id="falling behind"),
        pytest.param(lambda now: [now, 5000], [503, 503], id="stuck on one partition"),
        pytest.param(lambda now: None, [503, 503], id="not committing"),
    ],
)
def test_liveness_fails_only_without_progress(probe, get_positions, expected):
    assert probe(get_positions) == expected


def test_a_real_worker_and_sink_serve_the_probe(new_cluster, tmp_path):
    with new_cluster(tmp_path, module="tests.support.scripted") as cluster:
        for part in cluster.services:
            assert httpx.get(f"{part.url}/livez").json() == {"status": "alive"}
