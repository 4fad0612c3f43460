"""Simulated dialogs with every kind of label, simple enough to learn in seconds."""

import json
from random import Random

from turnwatch_core.dialogs import Dialog, TurnLabels
from turnwatch_core.events import Labels, Turn

TOPICS = {
    "billing": ["my invoice is too high", "why was my card charged", "explain this invoice"],
    "delivery": ["where is my parcel", "the courier never came", "track my parcel"],
}
ANSWERS = ["I have sorted that out", "here are the details", "that is done now", "let me check"]
FALLBACK = "sorry I did not understand"


def labelled_dialogs(count, seed=0):
    """Every other one fails: from some exchange on, the bot only falls back."""
    rng = Random(seed)
    return [_simulate_dialog(f"d{index}", rng, fails=index % 2 == 1) for index in range(count)]


def _simulate_dialog(dialog_id, rng, fails):
    topic, exchanges = rng.choice(list(TOPICS)), rng.randint(3, 6)
    first_fallback = rng.randint(0, exchanges - 2) if fails else exchanges
    turns, turn_labels = [], []
    for exchange in range(exchanges):
        is_fallback, is_angry = exchange >= first_fallback, exchange > first_fallback
        text = rng.choice(TOPICS[topic]) + " you useless thing" * is_angry
        turns.append(Turn(dialog_id, "user", text, status="no_match" if is_fallback else "ok"))
        turn_labels.append(
            TurnLabels(handoff=int(is_angry), sentiment="negative" if is_angry else "neutral")
        )
        turns.append(Turn(dialog_id, "bot", FALLBACK if is_fallback else rng.choice(ANSWERS)))
        turn_labels.append(TurnLabels(handoff=int(is_angry)))
    outcome, satisfaction = ("not_solved", "unsatisfied") if fails else ("solved", "met")
    labels = Labels(
        outcome=outcome, satisfaction=satisfaction, nps=2 if fails else 8, category=topic
    )
    return Dialog(dialog_id, turns, turn_labels, labels)


def write_dialogs(path, dialogs):
    with path.open("w") as file:
        for dialog in dialogs:
            turns = [
                {"role": turn.role, "text": turn.text, "labels": {"handoff": turn_labels.handoff}}
                for turn, turn_labels in zip(dialog.turns, dialog.turn_labels, strict=True)
            ]
            labels = {"outcome": dialog.labels.outcome}
            print(
                json.dumps({"dialog_id": dialog.dialog_id, "turns": turns, "labels": labels}),
                file=file,
            )
    return path
