"""How many failing dialogs an alarm catches, and how early: for a model, a rule or a policy."""

import math
from collections.abc import Iterable, Sequence
from statistics import median

from msgspec import Struct

from turnwatch_core.dialogs import Dialog
from turnwatch_inference.evaluation import rule
from turnwatch_inference.evaluation.metrics import measure_mean
from turnwatch_inference.evaluation.scored import ScoredDialog


class AlarmFigures(Struct):
    failing: int
    caught: int
    caught_share: float | None
    good: int
    false_alarms: int
    false_alarms_per_1000: float | None  # of good dialogs, so independent of the class balance
    median_warning: float | None  # turns that followed the alarm, in caught dialogs


class AlarmEvaluation(Struct):
    threshold: float | None
    figures: AlarmFigures
    caught_interval: tuple[float, float] | None
    caught_in_time: int  # before the customer's last turn, and before they asked for a human


def compute_alarm_figures(dialogs: Iterable[tuple[bool, int | None, int]]) -> AlarmFigures:
    """From each dialog's (failed, position of its first alarm or None, number of turns)."""
    failing = good = false_alarms = 0
    lead_times = []
    for failed, alarm, length in dialogs:
        failing += failed
        good += not failed
        if alarm is not None and failed:
            lead_times.append(length - 1 - alarm)
        elif alarm is not None:
            false_alarms += 1
    return AlarmFigures(
        failing=failing,
        caught=len(lead_times),
        caught_share=len(lead_times) / failing if failing else None,
        good=good,
        false_alarms=false_alarms,
        false_alarms_per_1000=1000 * false_alarms / good if good else None,
        median_warning=median(lead_times) if lead_times else None,
    )


def compare_alarms(scored: Sequence[ScoredDialog], threshold: float) -> dict[str, AlarmEvaluation]:
    dialogs = [entry.dialog for entry in scored]
    deadlines = [_find_deadline(dialog) for dialog in dialogs]

    def evaluate_positions(positions: list[int | None], threshold: float | None) -> AlarmEvaluation:
        rows = list(zip(dialogs, positions, deadlines, strict=True))
        failing = [(position, deadline) for dialog, position, deadline in rows if dialog.failed]
        caught = [position is not None for position, _ in failing]
        return AlarmEvaluation(
            threshold,
            compute_alarm_figures(
                (bool(dialog.failed), position, len(dialog.turns)) for dialog, position, _ in rows
            ),
            measure_mean(caught).interval if caught else None,
            sum(position is not None and position < deadline for position, deadline in failing),
        )

    def evaluate_model(threshold: float) -> AlarmEvaluation:
        return evaluate_positions([entry.find_alarm(threshold) for entry in scored], threshold)

    alarms = {
        "model": evaluate_model(threshold),
        "rule": evaluate_positions([rule.rule_alarm(dialog.turns) for dialog in dialogs], None),
    }
    if good_peaks := [max(entry.risks) for entry in scored if not entry.dialog.failed]:
        allowed = alarms["rule"].figures.false_alarms
        alarms["model_at_rule_rate"] = evaluate_model(find_lowest_threshold(good_peaks, allowed))
    return alarms


def find_lowest_threshold(good_peaks: Sequence[float], false_alarms: int) -> float:
    """The lowest threshold that at most `false_alarms` of these peak risks reach."""
    below_threshold = sorted(good_peaks, reverse=True)[false_alarms:]
    return math.nextafter(below_threshold[0], math.inf) if below_threshold else 0.0


def _find_deadline(dialog: Dialog) -> int:
    """The customer's first request for a human, or else their last turn."""
    position = 0
    for index, (turn, labels) in enumerate(zip(dialog.turns, dialog.turn_labels, strict=True)):
        if turn.role == "user":
            position = index
            labelled = labels.asks_for_human
            if rule.asks_for_human(turn) if labelled is None else labelled:
                break
    return position
