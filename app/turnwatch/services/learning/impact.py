"""Whether handoffs help, from the holdout: a randomised trial among the flagged dialogs."""

import math

from msgspec import Struct
from scipy.stats import binomtest, fisher_exact, norm

from turnwatch_storage.holdout import Arm, BotArms

_MIN_DIALOGS = 10  # handed off, and labelled in each arm, for an estimate
_MIN_EFFECT = 10  # failures per 100 handoffs: the smallest effect worth waiting for
_Z_SUM = float(norm.ppf(0.975) + norm.ppf(0.8))  # for a power of 80%
_LABEL_RATE_P_VALUE = 0.01


class Impact(Struct):
    bot_id: str | None
    live: Arm
    holdout: Arm
    avoided_per_100: float | None = None  # failures, per 100 handoffs
    interval: tuple[float, float] | None = None  # 95%
    more_dialogs_needed: int | None = None  # of this bot, at its present rates
    has_unequal_label_rates: bool = False
    summary: str = ""


def estimate_impact(arms: BotArms, holdout_share: float) -> Impact:
    live, holdout = arms.live, arms.holdout
    impact = Impact(arms.bot_id, live, holdout)
    if min(live.labelled, holdout.labelled, live.transferred) >= _MIN_DIALOGS:
        # A flagged dialog that no agent was free for dilutes the difference, so it is scaled up.
        scale = 100 * live.flagged / live.transferred
        impact.avoided_per_100, low, high = (
            round(max(-100, min(100, scale * value)), 1) for value in _compare_rates(holdout, live)
        )
        impact.interval = low, high
        counts = [[arm.labelled, arm.flagged - arm.labelled] for arm in (live, holdout)]
        impact.has_unequal_label_rates = bool(fisher_exact(counts).pvalue < _LABEL_RATE_P_VALUE)
    if impact.interval is None or impact.interval[0] <= 0 <= impact.interval[1]:
        impact.more_dialogs_needed = _count_needed_dialogs(arms, impact, holdout_share)
    impact.summary = _format_summary(impact, holdout_share)
    return impact


def _compare_rates(first: Arm, second: Arm) -> tuple[float, float, float]:
    """The difference of the failure rates, and Newcombe's hybrid score interval for it."""
    (rate, low, high), (other, other_low, other_high) = (
        (
            arm.failed / arm.labelled,
            *binomtest(arm.failed, arm.labelled).proportion_ci(0.95, "wilson"),
        )
        for arm in (first, second)
    )
    below = math.hypot(rate - low, other_high - other)
    above = math.hypot(high - rate, other - other_low)
    return float(rate - other), float(rate - other - below), float(rate - other + above)


def _count_needed_dialogs(arms: BotArms, impact: Impact, holdout_share: float) -> int | None:
    """To detect the estimated effect, or one of `_MIN_EFFECT`. None if no rate is known yet."""
    live, holdout = arms.live, arms.holdout
    if not (holdout_share and live.labelled and live.transferred):
        return None
    labelled = live.labelled + holdout.labelled
    variance = 0.0
    for arm, share in (live, 1 - holdout_share), (holdout, holdout_share):
        rate = (arm.failed + 2) / (arm.labelled + 4)
        variance += rate * (1 - rate) / (share * labelled)
    effect = max(abs(impact.avoided_per_100 or 0), _MIN_EFFECT) / 100
    growth = variance * (_Z_SUM / (effect * live.transferred / live.flagged)) ** 2
    return max(0, math.ceil((growth - 1) * arms.dialogs))


def _format_summary(impact: Impact, holdout_share: float) -> str:
    sentences = []
    if impact.interval and impact.avoided_per_100 is not None:
        low, high = impact.interval
        sentences.append(
            f"{impact.avoided_per_100:.0f} failures avoided per 100 handoffs "
            f"(95% interval: {low:.0f} to {high:.0f})."
        )
        if high < 0:
            sentences.append("Dialogs that were handed off failed more often.")
    if impact.more_dialogs_needed:
        sentences.append(f"About {impact.more_dialogs_needed:,} more dialogs are needed to tell.")
    elif impact.interval is None and not holdout_share:
        sentences.append("Set learning.holdout to measure this.")
    elif impact.interval is None:
        sentences.append(
            f"This needs {_MIN_DIALOGS} handoffs, and as many labelled flagged dialogs "
            "on each side."
        )
    if impact.has_unequal_label_rates:
        sentences.append("One side is labelled more often than the other, which can bias this.")
    return " ".join(sentences)
