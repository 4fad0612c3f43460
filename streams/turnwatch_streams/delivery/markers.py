"""Rasa and Chatwoot have no idempotency keys, so each delivery leaves a marker on the platform."""

import hashlib


def get_delivery_marker(delivery_id: str) -> str:
    """A retry finds it there and stops. A second transfer has another id, so it goes through."""
    return "tw-" + hashlib.sha256(delivery_id.encode()).hexdigest()[:12]
