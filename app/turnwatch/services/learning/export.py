"""Stored dialogs as the lines of a dialog file."""

from typing import Any

import msgspec

from turnwatch_storage.history import StoredDialog, merge_labels

Line = dict[str, Any]


def build_dialog_line(dialog: StoredDialog) -> Line:
    status = dialog.status
    turns = msgspec.to_builtins([stored.turn for stored in dialog.turns])
    for turn in turns:
        for name in ("type", "dialog_id", "arrival"):
            turn.pop(name, None)
    return {
        # Ids are distinct within a file.
        "dialog_id": status.dialog_id
        if dialog.is_first_episode
        else f"{status.dialog_id[:240]}#{status.episode}",
        "started_at": status.started_at,
        "occurred_at": status.occurred_at,
        "mode": status.mode,
        "intervened": status.intervened,
        "flagged_turn": dialog.flagged_turn,
        "model_risk": _get_model_risk(dialog),
        "turns": turns,
        "labels": msgspec.to_builtins(merge_labels(dialog.label_history)),
    }


def _get_model_risk(dialog: StoredDialog) -> float | None:
    """At the flagged turn, or else its peak."""
    index = dialog.flagged_turn
    turns = dialog.turns if index is None else dialog.turns[index : index + 1]
    return max((turn.prediction.risk for turn in turns if turn.prediction), default=None)
