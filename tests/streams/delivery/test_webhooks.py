"""Webhook secrets, against a receiver that verifies signatures."""

import base64

import httpx
import pytest

from tests.support.receiver import SECRET, Receiver
from turnwatch_core.errors import InputError
from turnwatch_core.records import Alert
from turnwatch_core.settings import Webhook
from turnwatch_streams.delivery.webhooks import WebhookDestination


def make_secret(byte_count, prefix="whsec_"):
    return prefix + base64.b64encode(bytes(range(byte_count))).decode()


@pytest.mark.anyio
@pytest.mark.parametrize(
    "secret",
    [
        f"{SECRET} {make_secret(24)}",
        f"{make_secret(64)} {SECRET}",
        SECRET.rstrip("=") + "\n",
        SECRET.removeprefix("whsec_"),
    ],
)
async def test_a_receiver_with_any_one_of_the_secrets_verifies_the_call(secret):
    with Receiver() as receiver:
        destination = WebhookDestination("test", Webhook(url=receiver.url, secret=secret))
        async with httpx.AsyncClient() as http:
            await destination.send(http, "id", Alert(kind="storm", title="", detail="", since=0))
    assert len(receiver.calls) == 1


@pytest.mark.parametrize(
    "secret", ["", "whsec_", "password", make_secret(23), make_secret(32, "whsk_"), f"{SECRET} x"]
)
def test_a_weak_or_asymmetric_secret_is_refused(secret):
    with pytest.raises(InputError, match="webhook test must be `whsec_` and at least 24 bytes"):
        WebhookDestination("test", Webhook(url="http://127.0.0.1/", secret=secret))
