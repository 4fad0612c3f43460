"""Finding the episode that a call means by its `dialog_id`, `bot_id` and `episode`."""

from fastapi import HTTPException

from turnwatch.services.gateway import Gateway
from turnwatch_core.records import DialogStatus


def find_dialog(
    gateway: Gateway, dialog_id: str, bot_id: str | None, episode: int | None
) -> DialogStatus | None:
    """The named episode; else the one that is open, or the latest. 409 if several bots' match."""
    queries, dialog_id = gateway.queries, gateway.get_public_id(dialog_id)
    bot_id = bot_id and gateway.get_public_id(bot_id)
    if bot_id is not None or episode is not None:
        return queries.get_dialog(dialog_id, episode, bot_id)
    latest = queries.list_latest_episodes(dialog_id)
    found = [dialog for dialog in latest if dialog.state == "open"] or latest
    if len(bot_ids := sorted({dialog.bot_id for dialog in found if dialog.bot_id})) > 1:
        reason = f"several bots have such a dialog; add `bot_id`, one of: {', '.join(bot_ids)}"
        raise HTTPException(409, reason)
    return found[0] if found else None
