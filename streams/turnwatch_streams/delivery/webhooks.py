"""Handoffs and alerts as Standard Webhooks."""

import base64
from contextlib import suppress
from datetime import UTC, datetime

import httpx
import msgspec
import standardwebhooks

from turnwatch_core.errors import InputError
from turnwatch_core.records import Alert, Handoff
from turnwatch_core.settings import Webhook
from turnwatch_streams.coordinator.state import Deliverable

_MIN_SECRET_BYTES = 24
_MAX_RESPONSE_BYTES = 2**16


class WebhookDestination:
    def __init__(self, name: str, settings: Webhook) -> None:
        self.name = f"webhook {name}"
        self._settings = settings
        # Several while a secret is rotated. `openssl` breaks a long one over lines.
        secrets = settings.secret.get_secret_value().replace("\n", "").strip().split(" ")
        self._signers = [_build_signer(self.name, secret) for secret in secrets]

    def accepts(self, record: Deliverable) -> bool:
        if isinstance(record, Handoff):
            return "handoff" in self._settings.events
        return isinstance(record, Alert) and "alert" in self._settings.events

    async def send(self, http: httpx.AsyncClient, delivery_id: str, record: Deliverable) -> None:
        if isinstance(record, Handoff) and record.status != "transferred":
            kind, at = "dialog.handoff_cancelled", record.released_at or record.requested_at
        elif isinstance(record, Handoff):
            kind, at = "dialog.handoff", record.transferred_at or record.requested_at
        else:
            assert isinstance(record, Alert)
            kind, at = f"alert.{record.state}", record.resolved_at or record.since
        body = msgspec.json.encode(
            {"type": kind, "timestamp": datetime.fromtimestamp(at, UTC), "data": record}
        )
        now = datetime.now(UTC)
        signatures = (signer.sign(delivery_id, now, body.decode()) for signer in self._signers)
        headers = {
            "content-type": "application/json",
            "webhook-id": delivery_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(signatures),
        }
        url = str(self._settings.url)
        async with http.stream("POST", url, content=body, headers=headers) as response:
            async for _ in response.aiter_raw():  # a connection is reused only once it is drained
                if response.num_bytes_downloaded > _MAX_RESPONSE_BYTES:
                    break
        response.raise_for_status()


def _build_signer(name: str, secret: str) -> standardwebhooks.Webhook:
    with suppress(ValueError):
        encoded = secret.removeprefix("whsec_").rstrip("=")
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        if len(key) >= _MIN_SECRET_BYTES:
            return standardwebhooks.Webhook(key)
    raise InputError(
        f"the secret of {name} must be `whsec_` and at least {_MIN_SECRET_BYTES} bytes in base64, "
        'as from echo "whsec_$(openssl rand -base64 32)"; `whsk_` keys are not supported'
    )
