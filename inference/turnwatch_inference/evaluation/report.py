"""Everything that `turnwatch evaluate` says about a model on a file."""

from collections.abc import Sequence

from msgspec import Struct

from turnwatch_inference.evaluation.alarms import AlarmEvaluation, compare_alarms
from turnwatch_inference.evaluation.heads import Head, judge_heads
from turnwatch_inference.evaluation.scored import ScoredDialog

MIN_RELIABLE_DIALOGS = 30
MAX_LISTED_MISTAKES = 5
# The head that each of a dialog's labels evaluates.
_HEAD_OF_LABEL = {
    "satisfaction": "satisfaction",
    "outcome": "completion",
    "category": "category",
    "nps": "nps",
}
_TURN_LABELS = ("handoff", "sentiment", "asks_for_human")


class Mistake(Struct):
    dialog_id: str
    peak_risk: float
    turn: int
    reasons: list[str]


class Report(Struct):
    model_version: str
    threshold: float
    dialogs: int
    turns: int
    flagged: int  # dialogs that reach the threshold, labelled or not
    alarms: dict[str, AlarmEvaluation]
    heads: dict[str, Head]
    worst_misses: list[Mistake]
    worst_false_alarms: list[Mistake]
    notes: list[str]


def build_report(scored: Sequence[ScoredDialog], model_version: str, threshold: float) -> Report:
    labelled = [entry for entry in scored if entry.dialog.failed is not None]
    failing = sorted(
        (_find_peak(entry) for entry in labelled if entry.dialog.failed), key=_get_peak_risk
    )
    good = sorted(
        (_find_peak(entry) for entry in labelled if not entry.dialog.failed),
        key=_get_peak_risk,
        reverse=True,
    )
    heads = judge_heads(scored)
    return Report(
        model_version=model_version,
        threshold=threshold,
        dialogs=len(scored),
        turns=sum(len(entry.predictions) for entry in scored),
        flagged=sum(max(entry.risks) >= threshold for entry in scored),
        alarms=compare_alarms(labelled, threshold) if labelled else {},
        heads=heads,
        worst_misses=[peak for peak in failing[:MAX_LISTED_MISTAKES] if peak.peak_risk < threshold],
        worst_false_alarms=[
            peak for peak in good[:MAX_LISTED_MISTAKES] if peak.peak_risk >= threshold
        ],
        notes=_build_label_notes(len(failing), len(good), len(scored))
        + _build_head_notes(scored, heads),
    )


def _find_peak(scored: ScoredDialog) -> Mistake:
    turn = scored.risks.index(max(scored.risks))
    prediction = scored.predictions[turn]
    return Mistake(scored.dialog.dialog_id, prediction.risk, turn, prediction.reasons)


def _get_peak_risk(mistake: Mistake) -> float:
    return mistake.peak_risk


def _build_label_notes(failing: int, good: int, total: int) -> list[str]:
    if not failing + good:
        return [
            "No dialog says whether it failed, so alarms cannot be judged. "
            "Label dialogs with `outcome` or `satisfaction`, or turns with `handoff`. "
            "Name a column of your own with --layout outcome=HEADING."
        ]
    notes = []
    if unknown := total - failing - good:
        notes.append(f"Left out of alarms and risk, for want of a label: {unknown:,} of {total:,}.")
    for kind, count, figure in (("failing", failing, "catches"), ("good", good, "false alarms")):
        if not count:
            notes.append(f"No dialog is labelled as {kind}, so {figure} and AUC are unknown.")
        elif count < MIN_RELIABLE_DIALOGS:
            notes.append(f"Few {kind} dialogs ({count}): the figures for {figure} are rough.")
    return notes


def _build_head_notes(scored: Sequence[ScoredDialog], heads: dict[str, Head]) -> list[str]:
    dialogs = [entry.dialog for entry in scored]
    labelled = [
        head
        for label, head in _HEAD_OF_LABEL.items()
        if any(getattr(dialog.labels, label) is not None for dialog in dialogs)
    ] + [
        label
        for label in _TURN_LABELS
        if any(
            getattr(labels, label) is not None
            for dialog in dialogs
            for labels in dialog.turn_labels
        )
    ]
    missing = ", ".join(head for head in labelled if head not in heads)
    return [f"Labelled in the file, but not predicted by this model: {missing}."] if missing else []
