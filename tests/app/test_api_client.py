"""Which failures the commands retry."""

import httpx
import pytest

from turnwatch.cli import api_client
from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.settings import Settings

DISCONNECT = None


@pytest.fixture
def call(monkeypatch):
    """Makes one call to a server that responds with `statuses`, of which all must be used."""
    monkeypatch.setattr(api_client, "_RETRY_DELAY_SECONDS", 0)

    def call(*statuses):
        remaining = list(statuses)

        def handle_request(*_):
            if (status := remaining.pop(0)) is DISCONNECT:
                raise httpx.ConnectError("connection refused")
            return httpx.Response(status, json={"status": status})

        monkeypatch.setattr(httpx.HTTPTransport, "handle_request", handle_request)
        try:
            return api_client.ApiClient(Settings(), "http://127.0.0.1", "token").call("GET", "/")
        finally:
            assert remaining == []

    return call


def test_overload_and_restarts_are_retried(call):
    assert call(429, 503, DISCONNECT, 200) == {"status": 200}


def test_a_client_error_is_not_retried(call):
    with pytest.raises(InputError, match="422"):
        call(503, 422)


def test_a_server_that_never_responded_is_not_retried(call):
    with pytest.raises(UnavailableError, match="is `turnwatch serve` running"):
        call(DISCONNECT)


def test_retries_end_at_the_timeout(call, monkeypatch):
    monkeypatch.setattr(api_client, "_RETRY_TIMEOUT_SECONDS", 0)
    with pytest.raises(UnavailableError, match="503"):
        call(503)
