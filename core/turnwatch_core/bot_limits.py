"""Limiting a person or a token to some bots."""

from turnwatch_core.errors import ForbiddenBotError
from turnwatch_core.events import Event
from turnwatch_core.redaction import get_public_id

BotLimit = frozenset[str] | None  # public ids; None allows all, and dialogs without a `bot_id`


def is_bot_allowed(bot_id: str | None, bots: BotLimit) -> bool:
    return bots is None or bot_id in bots


def enforce_bot_limit(event: Event, bots: frozenset[str], hash_key: bytes) -> None:
    """Fills in a missing `bot_id`: without one, the event would join any bot's dialog."""
    if not event.bot_id and len(bots) == 1:
        [event.bot_id] = bots
    bot_id = event.bot_id and get_public_id(event.bot_id, hash_key)
    if bot_id not in bots:
        problem = f"is {bot_id!r}" if bot_id else "is missing"
        raise ForbiddenBotError(
            f"field `bot_id` {problem}, and this token is limited to: {', '.join(sorted(bots))}"
        )
