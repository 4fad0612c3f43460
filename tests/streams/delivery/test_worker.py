"""Retries, failure reports and the order of deliveries."""

import asyncio
import time
from contextlib import aclosing
from email.utils import formatdate

import httpx
import pytest

from tests.streams.runtime.backends import wait_until
from turnwatch_core.errors import UnavailableError, UndeliverableError
from turnwatch_core.messages import Delivered
from turnwatch_core.records import Alert
from turnwatch_streams.coordinator.context import CoordinatorContext
from turnwatch_streams.coordinator.state import Delivery
from turnwatch_streams.delivery import pool, worker
from turnwatch_streams.delivery.worker import DeliveryWorker

pytestmark = pytest.mark.anyio

SECRET = "secret-token"


class ScriptedDestination:
    """Raises `errors` in turn, and then accepts every delivery."""

    name = "scripted"

    def __init__(self, *errors):
        self.errors, self.attempt_times, self.delivered = list(errors), [], []

    def accepts(self, record):
        return True

    async def send(self, http, delivery_id, record):
        self.attempt_times.append(time.monotonic())
        if self.errors:
            raise self.errors.pop(0)
        self.delivered.append((delivery_id, record.state))


@pytest.fixture(autouse=True)
def short_retry_delay(monkeypatch):
    monkeypatch.setattr(worker, "_FIRST_RETRY_SECONDS", 0.02)


def make_alert():
    return Alert(kind="storm", title="", detail="", since=0)


def make_status_error(status_code, headers=None):
    request = httpx.Request("POST", f"http://127.0.0.1/?token={SECRET}")
    response = httpx.Response(status_code, headers=headers, request=request)
    return httpx.HTTPStatusError(str(request.url), request=request, response=response)


async def deliver_all(deliveries, *destinations):
    reports = asyncio.Queue()
    async with aclosing(DeliveryWorker(destinations, reports.put)) as delivery_worker:
        delivery_worker.sync_tasks(deliveries)
        async with asyncio.timeout(10):
            return [(await reports.get())[0] for _ in deliveries]


async def deliver_alert(destination, timeout_seconds=5):
    delivery = Delivery(make_alert(), time.time() + timeout_seconds)
    [report] = await deliver_all({"a": delivery}, destination)
    return report


ERRORS = [
    make_status_error(500),
    httpx.ConnectError(SECRET),
    UnavailableError("down"),
    UnicodeEncodeError("ascii", f"{SECRET}\xa0", 12, 13, "ordinal not in range"),
    httpx.InvalidURL(SECRET),
    KeyError(SECRET),
]
each_error = pytest.mark.parametrize("error", ERRORS, ids=lambda error: type(error).__name__)


@each_error
async def test_any_error_is_retried(error):
    assert await deliver_alert(ScriptedDestination(error)) == Delivered("a", "delivered")


@each_error
async def test_a_lasting_error_is_reported_without_its_secrets(error, caplog):
    report = await deliver_alert(ScriptedDestination(*[error] * 100), timeout_seconds=0.2)
    assert (report.outcome, report.is_permanent) == ("failed", False)
    assert report.error.startswith("scripted: ") and "expired" not in report.error
    assert SECRET not in report.error + caplog.text


async def test_a_410_and_an_expired_delivery_are_not_retried():
    gone, unused = ScriptedDestination(make_status_error(410)), ScriptedDestination()
    assert await deliver_alert(gone) == Delivered(
        "a", "failed", "scripted: answered 410", is_permanent=True
    )
    assert "expired" in (await deliver_alert(unused, timeout_seconds=-1)).error
    assert (len(gone.attempt_times), len(unused.attempt_times)) == (1, 0)


async def test_a_handoff_that_a_platform_cannot_carry_out_is_not_retried():
    report = await deliver_alert(ScriptedDestination(UndeliverableError("there is no team 4")))
    assert report == Delivered("a", "failed", "scripted: there is no team 4", is_permanent=True)


async def test_retry_after_is_obeyed_until_the_delivery_expires():
    destination = ScriptedDestination(make_status_error(429, {"retry-after": "1"}))
    assert (await deliver_alert(destination)).outcome == "delivered"
    first, second = destination.attempt_times
    assert second - first > 0.99
    destination = ScriptedDestination(make_status_error(429, {"retry-after": "9" * 5000}))
    assert (await deliver_alert(destination, 0.1)).error == "scripted: answered 429"


@pytest.mark.parametrize(
    ("header", "expected_seconds"),
    [("7", 7), (lambda: formatdate(time.time() + 60, usegmt=True), 60), ("soon", 0), ("", 0)],
)
def test_retry_after_is_seconds_or_a_date(header, expected_seconds):
    header = header() if callable(header) else header
    assert worker._parse_retry_after(header) == pytest.approx(expected_seconds, abs=2)


class BlockedDestination(ScriptedDestination):
    def __init__(self):
        super().__init__()
        self.started_ids, self.released = [], asyncio.Event()

    async def send(self, http, delivery_id, record):
        self.started_ids.append(delivery_id)
        await self.released.wait()


async def test_attempts_are_bounded_and_ordered_and_a_cancelled_one_never_starts(monkeypatch):
    monkeypatch.setattr(pool, "MAX_CONCURRENT_ATTEMPTS", 5)
    blocked, healthy, reports = BlockedDestination(), ScriptedDestination(), asyncio.Queue()
    deliveries = {str(index): Delivery(make_alert(), time.time() + 60) for index in range(30)}
    for key, delivery in deliveries.items():
        delivery.record.alert_id = key
    async with aclosing(DeliveryWorker([blocked, healthy], reports.put)) as delivery_worker:
        delivery_worker.sync_tasks(deliveries)
        await wait_until(lambda: len(healthy.delivered) == 30)
        assert blocked.started_ids == list(deliveries)[:5]
        del deliveries["10"]
        delivery_worker.sync_tasks(deliveries)
        blocked.released.set()
        await wait_until(lambda: reports.qsize() == 29)
    assert blocked.started_ids == list(deliveries)


async def test_a_delivery_that_expires_in_the_queue_is_still_sent(monkeypatch):
    monkeypatch.setattr(pool, "MAX_CONCURRENT_ATTEMPTS", 1)
    blocked, expires_at = BlockedDestination(), time.time() + 1
    deliveries = {key: Delivery(make_alert(), expires_at) for key in "ab"}
    deliveries["b"].record.alert_id = "other"
    asyncio.get_running_loop().call_later(1.1, blocked.released.set)
    reports = await deliver_all(deliveries, blocked)
    assert [report.outcome for report in reports] == ["delivered"] * 2


async def test_an_attempt_that_never_ends_times_out(monkeypatch):
    monkeypatch.setattr(worker, "_ATTEMPT_TIMEOUT_SECONDS", 0.05)
    assert (await deliver_alert(BlockedDestination(), 0.3)).outcome == "failed"


def build_deliveries(*states):
    """Of one subject's alerts, all within the same second."""
    context = CoordinatorContext()
    context.state.now = time.time()
    for state in states:
        if state == "firing":
            context.fire("storm", make_alert())
        else:
            context.resolve("storm")
    return context.state.deliveries


async def test_an_alert_resolves_only_after_it_has_fired_at_each_destination():
    failing, healthy = ScriptedDestination(*[make_status_error(500)] * 3), ScriptedDestination()
    await deliver_all(build_deliveries("firing", "resolved"), failing, healthy)
    for destination in (failing, healthy):
        assert [state for _, state in destination.delivered] == ["firing", "resolved"]
    assert healthy.attempt_times[-1] < failing.attempt_times[1]


async def test_an_alert_that_fires_again_at_once_is_a_new_delivery():
    destination = ScriptedDestination(make_status_error(500))
    await deliver_all(build_deliveries("firing", "resolved", "firing"), destination)
    assert list(dict(destination.delivered).values()) == ["firing", "resolved", "firing"]
