"""Giving a destination the dialog's id as its sender spelt it, just before sending."""

import logging
from collections.abc import Iterable

import httpx
from msgspec.structs import replace

from turnwatch_core.errors import InputError
from turnwatch_core.records import Handoff
from turnwatch_core.return_address import decrypt_address
from turnwatch_streams.coordinator.state import Deliverable
from turnwatch_streams.delivery.worker import Destination

log = logging.getLogger(__name__)


def add_addressing(destinations: Iterable[Destination], hash_key: bytes) -> list[Destination]:
    return [_AddressedDestination(destination, hash_key) for destination in destinations]


class _AddressedDestination:
    def __init__(self, destination: Destination, hash_key: bytes) -> None:
        self.name = destination.name
        self._destination = destination
        self._hash_key = hash_key

    def accepts(self, record: Deliverable) -> bool:
        return self._destination.accepts(record)

    async def send(self, http: httpx.AsyncClient, delivery_id: str, record: Deliverable) -> None:
        if isinstance(record, Handoff):
            record = replace(record, source_dialog_id=self._get_source_id(record))
        await self._destination.send(http, delivery_id, record)

    def _get_source_id(self, handoff: Handoff) -> str:
        try:
            if handoff.source_dialog_id:
                return decrypt_address(handoff.source_dialog_id, self._hash_key)
        except InputError as error:
            log.error("Handoff %s is sent with its hashed id: %s", handoff.handoff_id, error)
        return handoff.dialog_id
