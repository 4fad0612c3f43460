"""Handing off in Chatwoot: open the conversation, assign it, and leave the agent a note.

A cancellation returns the conversation to the bot.
"""

import logging
import re
from typing import Any

import httpx

from turnwatch_core.connectors.chatwoot import Conversation, get_dialog_prefix
from turnwatch_core.errors import UndeliverableError
from turnwatch_core.events import validate
from turnwatch_core.records import Handoff
from turnwatch_core.settings import Chatwoot
from turnwatch_streams.coordinator.state import Deliverable
from turnwatch_streams.delivery.markers import get_delivery_marker

log = logging.getLogger(__name__)

# Chatwoot renders Markdown, mentions and Liquid in a note, and reasons may quote the customer.
_MARKUP = re.compile(r"[^\w .,;'\"?!%-]+")
_REQUEST_PREFIX = "Turnwatch asked for"
_TAKEN_FROM_BOT = "The bot had this conversation."


class ChatwootDestination:
    name = "Chatwoot"

    def __init__(self, settings: Chatwoot) -> None:
        assert settings.api_token
        self._settings = settings
        self._dialog_id = re.compile(get_dialog_prefix(settings) + "([0-9]+)")
        # Chatwoot documents underscores and reads either; nginx drops a header that has them.
        self._headers = {"api-access-token": settings.api_token.get_secret_value()}
        self._account = f"{str(settings.url).rstrip('/')}/api/v1/accounts/{settings.account_id}"

    def accepts(self, record: Deliverable) -> bool:
        """An abandoned request stays open, where an agent may still answer it."""
        return (
            isinstance(record, Handoff)
            and record.status in ("transferred", "cancelled")
            and bool(self._dialog_id.fullmatch(record.dialog_id))
        )

    async def send(self, http: httpx.AsyncClient, delivery_id: str, record: Deliverable) -> None:
        assert isinstance(record, Handoff)
        path = f"conversations/{record.dialog_id.rpartition('-')[2]}"
        # The note comes last, so it proves an earlier attempt. A bot's token may not read it.
        marker = get_delivery_marker(delivery_id)
        page = await self._get_if_permitted(http, f"{path}/messages")
        messages = page["payload"] if page else []
        if marker in (notes := str(messages)):
            return
        fields = await self._get_if_permitted(http, path)
        conversation = validate(fields or {"id": 0}, Conversation)
        if self._is_taken(conversation, record, notes):
            return
        # Without a status, `toggle_status` toggles. It may overwrite an earlier assignment.
        if record.status == "transferred":
            await self._post(http, f"{path}/toggle_status", status="open")
            assignee_id = await self._assign(http, f"{path}/assignments", conversation, record)
            note = _format_note(record, assignee_id, marker, conversation.status == "pending")
        elif conversation.status == "open" and self._can_return_to_bot(record, messages):
            await self._post(http, f"{path}/toggle_status", status="pending")
            note = f"Turnwatch cancelled the handoff, and the bot has this again ({marker})."
        else:
            return
        await self._post(http, f"{path}/messages", content=note, private=True)

    def _is_taken(self, conversation: Conversation, handoff: Handoff, notes: str) -> bool:
        """Whether a person has it whom neither this transfer nor an earlier one chose."""
        assignee_id = conversation.get_human_assignee(self._settings)
        return not (
            assignee_id is None
            or str(assignee_id) in (handoff.agent_id, handoff.from_agent_id)
            or _format_request(assignee_id) in notes
        )

    def _can_return_to_bot(self, handoff: Handoff, messages: list[dict[str, Any]]) -> bool:
        """Whether the latest transfer was this handoff's, from a bot, and nobody has written since.

        In an inbox without a bot, `pending` would hide the conversation from everyone.
        """
        for message in reversed(messages):
            sender = message.get("sender") or {}
            if (message.get("content") or "").startswith(_REQUEST_PREFIX) and message["private"]:
                is_from_bot = _TAKEN_FROM_BOT in str(messages) and not handoff.from_agent_id
                return is_from_bot and _format_handoff_id(handoff) in message["content"]
            if sender.get("type") == "user" and sender["id"] not in self._settings.bot_user_ids:
                return False
        return False

    async def _assign(
        self, http: httpx.AsyncClient, path: str, conversation: Conversation, handoff: Handoff
    ) -> int | None:
        """To the agent, whose id it returns, or else to the team. An unknown id answers `null`."""
        agent_id = _parse_id(handoff.agent_id)
        is_assignable = agent_id and await self._is_assignable(http, conversation, agent_id)
        if is_assignable and await self._post(http, path, assignee_id=agent_id):
            return agent_id
        team_id = _parse_id(handoff.team) or self._settings.team_id
        if handoff.agent_id:
            problem = f"agent {handoff.agent_id} is not a user in this conversation's inbox"
            if team_id is None:
                raise UndeliverableError(f"{problem}, and no `team_id` is set")
            log.warning("Assigning team %s in Chatwoot: %s", team_id, problem)
        if team_id is not None and not await self._post(http, path, team_id=team_id):
            raise UndeliverableError(f"there is no team {team_id}")
        return None

    async def _is_assignable(
        self, http: httpx.AsyncClient, conversation: Conversation, agent_id: int
    ) -> bool:
        """Chatwoot assigns any user, but only the inbox's members can open the conversation."""
        if conversation.inbox_id is None:
            return True
        path = f"inboxes/{conversation.inbox_id}/assignable_agents"
        agents = await self._get_if_permitted(http, path)
        return agents is None or any(agent["id"] == agent_id for agent in agents["payload"])

    async def _get_if_permitted(self, http: httpx.AsyncClient, path: str) -> Any:
        response = await http.get(f"{self._account}/{path}", headers=self._headers)
        if response.status_code in (401, 403, 404):
            return None
        return response.raise_for_status().json()

    async def _post(self, http: httpx.AsyncClient, path: str, **body: object) -> Any:
        response = await http.post(f"{self._account}/{path}", json=body, headers=self._headers)
        return response.raise_for_status().json()


def _parse_id(name: str | None) -> int | None:
    return int(name) if name and re.fullmatch("[0-9]+", name) else None


def _format_request(assignee_id: int | None) -> str:
    return f"{_REQUEST_PREFIX} {'a human' if assignee_id is None else f'agent {assignee_id}'} at"


def _format_handoff_id(handoff: Handoff) -> str:
    return f"(handoff {handoff.handoff_id},"


def _format_note(handoff: Handoff, assignee_id: int | None, marker: str, is_from_bot: bool) -> str:
    ids = f"{_format_handoff_id(handoff)} {marker})"
    origin = f" {_TAKEN_FROM_BOT}" if is_from_bot else ""
    lines = [f"{_format_request(assignee_id)} risk {handoff.risk:.0%} {ids}.{origin}"]
    topic = [f"About {handoff.category}"] if handoff.category else []
    lines += [f"- {_MARKUP.sub(' ', line)}" for line in (*topic, *handoff.reasons)]
    return "\n".join(lines)
