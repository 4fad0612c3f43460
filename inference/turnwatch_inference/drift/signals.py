"""The monitored signals. A dialog gives one value for each, because its turns are correlated."""

import math
from statistics import fmean
from typing import Literal, NamedTuple

from turnwatch_core.learning.calibration import sigmoid
from turnwatch_core.learning.examples import TrainingExample
from turnwatch_core.messages import Summary

TOPIC_PREFIX = "topic:"
_MAX_TURNS = 60  # so that one endless dialog cannot move the mean
_MAX_TOOL_CALLS = 10
_MAX_SECONDS = 60


class Signal(NamedTuple):
    name: str
    label: str
    min_change: float
    format_spec: str = ".0%"
    from_model: bool = False
    cause: Literal["bot", "model"] | None = None
    adverse_direction: int = +1  # the sign of a change that implicates `cause`; 0: either


DIALOG_SIGNALS = (
    Signal("no_match", "no-match rate", 0.03, cause="bot"),
    Signal("no_input", "no-input rate", 0.03, cause="bot"),
    Signal("errors", "error rate", 0.02, cause="bot"),
    Signal("reprompts", "reprompt rate", 0.03, cause="bot"),
    Signal("confirmations", "confirmation rate", 0.03),
    Signal(
        "asr_confidence",
        "speech recognition confidence",
        0.03,
        ".2f",
        cause="bot",
        adverse_direction=-1,
    ),
    Signal("turns", "turns per dialog", 1, ".1f"),
    Signal("unknown_words", "share of unknown words", 0.03, from_model=True, cause="model"),
    Signal("risk", "mean risk", 0.03, ".2f", from_model=True),
    # Stored rows hold their values by index, so a new signal goes last.
    Signal("tool_errors", "tool error rate", 0.03, cause="bot"),
    Signal("tool_calls", "tool calls per customer turn", 0.3, ".1f"),
    Signal("tool_seconds", "seconds per tool call", 1, ".1f", cause="bot"),
)
OUTCOME_SIGNALS = (
    Signal("loss", "log loss", 0.05, ".2f", from_model=True, cause="model"),
    Signal(
        "calibration", "failures minus risk", 0.05, "+.2f", True, cause="model", adverse_direction=0
    ),
)
# For these, an alert can name the prompt at which the extra errors happen.
PROMPT_SIGNAL_NAMES = ("no_match", "no_input", "errors")


def build_topic_signal(topic: str) -> Signal:
    return Signal(
        TOPIC_PREFIX + topic, f"share of {topic}", 0.08, ".0%", True, "model", adverse_direction=0
    )


def compute_dialog_values(summary: Summary) -> list[float | None]:
    tallies, trace = summary.tallies, summary.trace
    return _round_finite(
        _divide_or_none(tallies.no_matches, tallies.user_turns),
        _divide_or_none(tallies.no_inputs, tallies.user_turns),
        _divide_or_none(tallies.errors, trace.turns),
        _divide_or_none(tallies.reprompts, trace.turns - tallies.user_turns),
        _divide_or_none(tallies.confirmations, trace.turns - tallies.user_turns),
        _divide_or_none(tallies.confidence_sum, tallies.confidence_count),
        min(trace.turns, _MAX_TURNS),
        _divide_or_none(trace.unknown_words_sum, trace.unknown_words_count),
        _divide_or_none(trace.risk_sum, trace.turns),
        _divide_or_none(tallies.tool_errors, tallies.tool_calls),
        _cap_value(_divide_or_none(tallies.tool_calls, tallies.user_turns), _MAX_TOOL_CALLS),
        _cap_value(_divide_or_none(tallies.tool_seconds, tallies.timed_tool_calls), _MAX_SECONDS),
    )


def compute_outcome_values(example: TrainingExample) -> list[float | None]:
    """Of the frozen model: the online learner would hide what it adapts to."""
    risks = [sigmoid(sample[0]) for sample in example.samples]
    loss = -fmean(math.log(risk if example.failed else 1 - risk) for risk in risks)
    return _round_finite(loss, bool(example.failed) - fmean(risks))


def _divide_or_none(total: float, count: int) -> float | None:
    return total / count if count > 0 else None


def _cap_value(value: float | None, maximum: float) -> float | None:
    return value and min(value, maximum)


def _round_finite(*values: float | None) -> list[float | None]:
    return [
        round(value, 3) if value is not None and math.isfinite(value) else None for value in values
    ]
