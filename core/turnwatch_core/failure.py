"""The one definition of failure, for files, stored dialogs and the online learner.

A dialog is a failure if the bot did not bring it to a good end by itself. `risk` predicts that.
`Labels.failed` is another question: how the dialog ended for the customer, whoever served them.
"""

from collections.abc import Sequence

from turnwatch_core.events import Labels, Turn
from turnwatch_core.records import DialogStatus


def has_bot_failed(labels: Labels, *, intervened: bool) -> bool | None:
    """`intervened`: a human was called or took over, so `labels` rate the human's work.

    None without a label, even then: counting unlabelled takeovers would inflate the failure rate.
    """
    if labels.failed is None:
        return None
    return labels.verdict != "false_alarm" if intervened else labels.failed


def is_censored(status: DialogStatus) -> bool:
    """Whether a live handoff by prediction hid how the bot would have done."""
    return status.mode == "live" and status.flagged


def is_bot_reply(turn: Turn) -> bool:
    return turn.role == "bot" and turn.activity_type not in ("announcement", "wait")


def find_takeover(turns: Sequence[Turn]) -> int | None:
    """The index of the first agent's turn that follows a reply by the bot."""
    has_bot_replied = False
    for index, turn in enumerate(turns):
        if turn.role == "agent" and has_bot_replied:
            return index
        has_bot_replied |= is_bot_reply(turn)
    return None
