"""Handing off through Rasa's HTTP API, by triggering an intent that the bot's rules act on."""

import string
from typing import Any
from urllib.parse import quote

import httpx

from turnwatch_core.errors import UnavailableError, UndeliverableError
from turnwatch_core.records import Handoff
from turnwatch_core.redaction import is_pseudonym
from turnwatch_core.settings import RasaServer
from turnwatch_streams.coordinator.state import Deliverable
from turnwatch_streams.delivery.markers import get_delivery_marker

# Rasa 3.6 does not decode its paths, so only what cannot stand in one is encoded.
_SAFE_PATH_CHARACTERS = "".join(set(string.punctuation) - set("?#"))
# These answer only within the customer's own request.
_CHANNELS_WITHOUT_OUTPUT = ("rest", "twilio_voice", "botframework", "hangouts", "mattermost")


class RasaDestination:
    name = "Rasa"

    def __init__(self, bot_id: str, settings: RasaServer) -> None:
        self._bot_id = bot_id
        self._settings = settings

    def accepts(self, record: Deliverable) -> bool:
        """No cancellations: only the bot's transfer action knows how it could be undone."""
        if not isinstance(record, Handoff):
            return False
        return record.status == "transferred" and record.bot_id == self._bot_id

    async def send(self, http: httpx.AsyncClient, delivery_id: str, record: Deliverable) -> None:
        assert isinstance(record, Handoff)
        sender_id = record.source_dialog_id or record.dialog_id
        conversation = self._build_conversation_url(sender_id)
        token = self._settings.token
        query = {"token": token.get_secret_value()} if token else {}
        # Triggering twice would make the bot say it twice; the tracker shows an earlier attempt.
        response = await http.get(f"{conversation}/tracker", params=query)
        tracker, marker = response.raise_for_status().json(), get_delivery_marker(delivery_id)
        if marker in response.text or tracker.get("paused"):  # if paused, a person has it
            return
        self._check_tracker(tracker, sender_id)
        entities = {
            "turnwatch_handoff": marker,
            "turnwatch_agent": record.agent_id,
            "turnwatch_team": record.team,
            "turnwatch_category": record.category,
        }
        response = await http.post(
            f"{conversation}/trigger_intent",
            params=query | {"output_channel": "latest"},
            json={
                "name": self._settings.handoff_intent,
                "entities": {name: value for name, value in entities.items() if value},
            },
        )
        response.raise_for_status()

    def _check_tracker(self, tracker: dict[str, Any], sender_id: str) -> None:
        if tracker.get("sender_id", sender_id) != sender_id:
            raise UndeliverableError("it does not decode this sender id in a URL")
        if not any(event["event"] == "user" for event in tracker["events"]):  # or not saved yet
            raise UnavailableError("it has no conversation with this sender id")
        channel = tracker.get("latest_input_channel")
        if channel in _CHANNELS_WITHOUT_OUTPUT and self._settings.require_output_channel:
            raise UndeliverableError(
                f"its channel `{channel}` cannot send the transfer's reply; use `callback` or "
                "`socketio`, or set `require_output_channel = false`"
            )

    def _build_conversation_url(self, sender_id: str) -> str:
        if is_pseudonym(sender_id):
            raise UndeliverableError("the sender id was personal data, and only its hash is kept")
        if not {"", ".", ".."}.isdisjoint(sender_id.split("/")):
            raise UndeliverableError("the sender id cannot be part of a URL")
        base = str(self._settings.url).rstrip("/")
        return f"{base}/conversations/{quote(sender_id, safe=_SAFE_PATH_CHARACTERS)}"
