"""Checks of the labels, made before any time is spent on training."""

from collections import Counter
from collections.abc import Sequence

from turnwatch_core.dialogs import Dialog, TurnLabels
from turnwatch_core.errors import InputError


def describe_labels(dialogs: Sequence[Dialog]) -> str:
    if not any(map(_is_labelled, dialogs)):
        raise InputError(
            "nothing to learn: no dialog has a label for outcome, satisfaction, nps, category, "
            "handoff or sentiment. Name a column of your own with --layout outcome=HEADING"
        )
    counts = Counter(dialog.failed for dialog in dialogs)
    return f"{counts[True]:,} failing dialogs, {counts[False]:,} good, {counts[None]:,} unknown"


def check_dev(dialogs: Sequence[Dialog], dev: Sequence[Dialog]) -> None:
    """Training would go through with either mistake, and give a threshold that means nothing."""
    trained_on = set(map(_get_identity, dialogs))
    if shared := sum(_get_identity(dialog) in trained_on for dialog in dev):
        raise InputError(f"{shared:,} of the --dev dialogs are also training dialogs")
    if _has_both_classes(dialogs) and not _has_both_classes(dev):
        raise InputError(
            "--dev needs both failing and good dialogs, by their labels. "
            "Leave it out to cross-validate"
        )


def _is_labelled(dialog: Dialog) -> bool:
    labels = dialog.labels
    dialog_labels = labels.outcome, labels.satisfaction, labels.nps, labels.category
    return any(label is not None for label in dialog_labels) or set(dialog.turn_labels) != {
        TurnLabels()
    }


def _get_identity(dialog: Dialog) -> tuple[str | None, ...]:
    """Two exports may each number their dialogs from 1."""
    return dialog.dialog_id, *(turn.text for turn in dialog.turns)


def _has_both_classes(dialogs: Sequence[Dialog]) -> bool:
    return {True, False} <= {dialog.failed for dialog in dialogs}
