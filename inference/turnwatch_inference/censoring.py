"""Recorded dialogs as evidence of how the bot does alone.

A takeover is the bot's failure. A live handoff by prediction is censoring: the outcome is unknown.
Dropping such dialogs keeps only the easy ones, and counting them as failures teaches a model
its predecessor's false alarms. So their outcomes are imputed.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit

from turnwatch_core.dialogs import Dialog, Handling
from turnwatch_core.events import Labels
from turnwatch_core.failure import find_takeover

Evidence = Literal["observed", "intervened", "judged", "imputed", "unlabelled"]

_MAX_RISK = 0.999


def classify_evidence(dialog: Dialog) -> Evidence:
    if dialog.failed is not None:
        return "judged" if dialog.is_censored else "intervened" if dialog.intervened else "observed"
    # Labelled ones only, so that censored dialogs are sampled at the same rate as the others.
    is_imputable = dialog.labels.failed is not None and dialog.handling.model_risk is not None
    return "imputed" if is_imputable else "unlabelled"


def extract_bot_parts(dialogs: Iterable[Dialog]) -> tuple[list[Dialog], Counter[Evidence]]:
    """Each dialog's `extract_bot_part`, with imputed outcomes; and the count of each kind."""
    dialogs = list(dialogs)
    kinds = list(map(classify_evidence, dialogs))
    imputed = iter(_round_probabilities(estimate_censored_risks(dialogs)))
    parts = [
        extract_bot_part(dialog, next(imputed) if kind == "imputed" else None)
        for dialog, kind in zip(dialogs, kinds, strict=True)
    ]
    return parts, Counter(kinds)


def extract_bot_part(dialog: Dialog, imputed_failure: bool | None = None) -> Dialog:
    """The turns before a human stepped in, labelled with the bot's outcome, not the human's."""
    if not (dialog.intervened or dialog.is_censored):
        return dialog
    end = find_takeover(dialog.turns) or len(dialog.turns)
    if dialog.is_censored:
        end = min(end, (dialog.handling.flagged_turn or 0) + 1)
    labels = Labels(category=dialog.labels.category)
    if (failed := imputed_failure if dialog.failed is None else dialog.failed) is not None:
        labels.outcome = "not_solved" if failed else "solved"
    return replace(
        dialog,
        turns=dialog.turns[:end],
        turn_labels=dialog.turn_labels[:end],
        labels=labels,
        handling=Handling(occurred_at=dialog.handling.occurred_at),
    )


def estimate_censored_risks(dialogs: Sequence[Dialog]) -> NDArray[np.float64]:
    """The probability of failure of each dialog whose evidence is `imputed`, in order."""
    censored = [dialog for dialog in dialogs if classify_evidence(dialog) == "imputed"]
    if not censored:
        return np.empty(0)
    known = [
        dialog
        for dialog in dialogs
        if dialog.failed is not None and dialog.handling.model_risk is not None
    ]
    offset = fit_censoring_offset(
        _get_logits(known),
        np.array([dialog.failed for dialog in known], bool),
        np.array([dialog.handling.flagged_turn is not None for dialog in known], bool),
    )
    return np.asarray(expit(_get_logits(censored) + offset))


def fit_censoring_offset(
    logits: NDArray[np.float64], failed: NDArray[np.bool], is_flagged: NDArray[np.bool]
) -> float:
    """The correction to the model's logit at a handoff, from dialogs whose outcome is known.

    It is the sum of two offsets: one fitted on all of them, and one on the flagged dialogs that
    stayed with the bot, as in the holdout.
    """
    signs = np.where(failed, 1, -1)

    def compute_loss(offsets: NDArray[np.float64]) -> float:
        margins = signs * (logits + offsets[0] + offsets[1] * is_flagged)
        return float(np.logaddexp(0, -margins).sum() + offsets @ offsets / 2)

    return float(minimize(compute_loss, np.zeros(2)).x.sum())


def _get_logits(dialogs: Sequence[Dialog]) -> NDArray[np.float64]:
    risks = np.array([dialog.handling.model_risk for dialog in dialogs], float)
    return np.asarray(logit(risks.clip(1 - _MAX_RISK, _MAX_RISK)))


def _round_probabilities(probabilities: NDArray[np.float64]) -> list[bool]:
    """Systematic sampling: any run of the results sums to within 1 of its probabilities."""
    return [bool(step) for step in np.diff(np.floor(probabilities.cumsum() + 0.5), prepend=0)]
