"""What the simulated bots and agents add to a model-written dialog."""

import random

from msgspec.structs import replace

from turnwatch_core.dialogs import Dialog
from turnwatch_core.events import Role, Turn
from turnwatch_core.tool_calls import ToolCall

AGENT_SCRIPT: tuple[tuple[Role, str], ...] = (
    ("agent", "Hello, you're through to a person now. I've read the conversation so far."),
    ("user", "Good, thanks. Can you sort it out?"),
    ("agent", "Yes. I've put it right, and a confirmation is on its way to you."),
    ("user", "That's great, thank you."),
)
RESCUED_LABELS = {"outcome": "solved", "satisfaction": "met", "nps": None}
_RELEASE_AGE_SECONDS = 3 * 86_400  # since the bots' version changed
# By category: the tool, and the chance that its first call times out.
_TOOLS: dict[str | None, tuple[str, float]] = {
    "account": ("get_account", 0.05),
    "billing": ("get_invoice", 0.1),
    "delivery": ("track_parcel", 0.2),
    "refund": ("get_refund", 0.4),
}


def build_turns(
    script: Dialog, dialog_id: str, rng: random.Random, age_seconds: float = 0
) -> list[Turn]:
    """The turns of `script` as a bot sends them, with its steps' names and its tool calls."""
    turns = [
        replace(
            turn,
            dialog_id=dialog_id,
            turn_id=f"{number}",
            bot_id="simulated-phone" if script.turns[0].channel == "ivr" else "simulated-chat",
            bot_version="1.4" if age_seconds > _RELEASE_AGE_SECONDS else "1.5",
        )
        for number, turn in enumerate(script.turns, 1)
    ]
    steps: dict[str | None, str] = {}
    for turn in turns:
        if turn.role == "bot":
            step = f"{script.labels.category}.step_{len(steps) + 1}"
            turn.activity = steps.setdefault(turn.text, step)
    answer = next((turn for turn in turns[1:] if turn.role == "bot"), None)
    if answer and (tool := _TOOLS.get(script.labels.category)):
        name, timeout_chance = tool
        answer.tool_calls = (ToolCall(name, "ok", round(rng.uniform(0.2, 0.9), 2)),)
        if rng.random() < timeout_chance:
            answer.tool_calls = (ToolCall(name, "error", 3, error="timeout"), *answer.tool_calls)
    return turns
