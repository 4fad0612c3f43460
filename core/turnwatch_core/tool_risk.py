"""The risk that tool calls add to a model's own.

Each finding has a weight that decays per turn. With `total` as their sum, the dialog's chance of
going well is multiplied by `exp(-total)`, so a dialog without findings keeps the model's risk.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from turnwatch_core.events import Turn
from turnwatch_core.scoring import OVERLAP, Prediction, ScoreRequest
from turnwatch_core.success_claims import admits_failure, claims_success
from turnwatch_core.tool_calls import MAX_ARGUMENTS_LENGTH, ToolCall

ERROR_REASON = "a tool call failed"
REPEAT_REASON = "the bot is repeating the same tool call"
WAIT_REASON = "the customer waited long for a tool"
FALSE_SUCCESS_REASON = "the bot claimed success after a tool call failed"

_LOOKBACK_TURNS = OVERLAP  # every `ScoreRequest` has at least these before its first new turn
_DECAY = 0.9
_MIN_REASON_WEIGHT = 0.04
_TRANSFERABLE_WEIGHT = 0.5

_FIRST_ERROR_WEIGHT = 0.15  # often the customer's typo
_ERROR_WEIGHT = 0.3
_RECOVERED_ERROR_WEIGHT = 0.1
_FREE_CALL_COUNT = 2  # one retry is normal
_REPEAT_WEIGHT = 0.2
_REFRESH_WEIGHT = 0.05  # a successful call, repeated for a later customer turn
_FALSE_SUCCESS_WEIGHT = 1.4
_CHAT_WAIT_SECONDS, _CALL_WAIT_SECONDS = 10, 5
_WAIT_WEIGHT, _WAIT_WEIGHT_PER_DOUBLING, _MAX_WAIT_WEIGHT = 0.1, 0.15, 0.5

_READ_VERBS = frozenset(
    "calculate check describe fetch find get list load look lookup query read retrieve search "  # noqa: SIM905
    "think track validate verify view".split()
)
_PLACEHOLDER = re.compile(r"\[[a-z_ ]+\]")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")


class _Finding(NamedTuple):
    reason: str
    turn_index: int
    weight: float


def add_tool_risk(request: ScoreRequest, predictions: list[Prediction]) -> list[Prediction]:
    """`predictions`, the model's answer to `request`, with the evidence of its tool calls."""
    first_new = request.first_new - request.start
    if not any(turn.tool_calls for turn in request.turns[max(0, first_new - _LOOKBACK_TURNS) :]):
        return predictions
    is_call = request.before.is_call or any(
        turn.channel == "ivr" for turn in request.turns[:first_new]
    )
    combined = []
    for index, prediction in enumerate(predictions, first_new):
        is_call |= request.turns[index].channel == "ivr"
        turns = request.turns[max(0, index - _LOOKBACK_TURNS) : index + 1]
        combined.append(_combine_risks(prediction, _drop_handled_turns(turns), is_call))
    return combined


def _drop_handled_turns(turns: list[Turn]) -> list[Turn]:
    """The turns after a human agent's latest one."""
    agent_indices = [index for index, turn in enumerate(turns) if turn.role == "agent"]
    return turns[agent_indices[-1] + 1 :] if agent_indices else turns


def _combine_risks(prediction: Prediction, turns: Sequence[Turn], is_call: bool) -> Prediction:
    weights: defaultdict[str, float] = defaultdict(float)
    new_weight = 0.0
    for reason, turn_index, weight in (
        *_find_errors(turns),
        *_find_repeats(turns),
        *_find_waits(turns, _CALL_WAIT_SECONDS if is_call else _CHAT_WAIT_SECONDS),
        *_find_false_successes(turns),
    ):
        age = len(turns) - 1 - turn_index
        weights[reason] += weight * _DECAY**age
        new_weight += weight if age == 0 else 0.0
    if not weights:
        return prediction

    factor = math.exp(-sum(weights.values()))
    ranked = sorted(weights, key=weights.__getitem__, reverse=True)
    reasons = [reason for reason in ranked if weights[reason] >= _MIN_REASON_WEIGHT]
    routine_risk = prediction.routine_risk
    # An urgent subject or a request stays the first reason, as does a model that has more weight.
    is_model_first = routine_risk is not None or prediction.risk > 1 - factor
    return replace(
        prediction,
        risk=1 - (1 - prediction.risk) * factor,
        routine_risk=None if routine_risk is None else 1 - (1 - routine_risk) * factor,
        reasons=prediction.reasons + reasons if is_model_first else reasons + prediction.reasons,
        transferable=new_weight >= _TRANSFERABLE_WEIGHT or prediction.transferable,
    )


def _find_errors(turns: Sequence[Turn]) -> Iterator[_Finding]:
    calls = [(index, call) for index, turn in enumerate(turns) for call in turn.tool_calls]
    unresolved: list[tuple[int, ToolCall]] = []
    recovered: list[tuple[int, ToolCall]] = []
    for index, call in calls:
        if call.status == "error":
            unresolved.append((index, call))
        elif call.status == "ok":
            recovered += [item for item in unresolved if _is_recovery(call, item[1])]
            unresolved = [item for item in unresolved if not _is_recovery(call, item[1])]
    for count, (index, _) in enumerate(unresolved):
        yield _Finding(ERROR_REASON, index, _ERROR_WEIGHT if count else _FIRST_ERROR_WEIGHT)
    for index, _ in recovered[1:]:
        yield _Finding(ERROR_REASON, index, _RECOVERED_ERROR_WEIGHT)


def _find_repeats(turns: Sequence[Turn]) -> Iterator[_Finding]:
    counts: Counter[tuple[str, str | None]] = Counter()
    exchange_counts: Counter[tuple[str, str | None]] = Counter()
    for index, turn in enumerate(turns):
        if turn.role == "user":
            exchange_counts.clear()
        for call in turn.tool_calls:
            if not _is_comparable(call):
                continue
            key = call.name, call.arguments
            counts[key] += 1
            exchange_counts[key] += 1
            if counts[key] > _FREE_CALL_COUNT:
                is_loop = call.status == "error" or exchange_counts[key] > _FREE_CALL_COUNT
                yield _Finding(REPEAT_REASON, index, _REPEAT_WEIGHT if is_loop else _REFRESH_WEIGHT)


def _find_waits(turns: Sequence[Turn], limit_seconds: float) -> Iterator[_Finding]:
    """One finding per reply, from the durations of all the calls before it."""
    seconds = 0.0
    for index, turn in enumerate(turns):
        seconds += sum(call.duration or 0.0 for call in turn.tool_calls)
        if turn.text or index == len(turns) - 1:
            if seconds >= limit_seconds:
                weight = _WAIT_WEIGHT + _WAIT_WEIGHT_PER_DOUBLING * math.log2(
                    seconds / limit_seconds
                )
                yield _Finding(WAIT_REASON, index, min(weight, _MAX_WAIT_WEIGHT))
            seconds = 0.0


def _find_false_successes(turns: Sequence[Turn]) -> Iterator[_Finding]:
    """Replies that claim success while a failure is neither resolved nor admitted."""
    failures: list[ToolCall] = []
    has_written = False
    for index, turn in enumerate(turns):
        if turn.role == "user":  # a failed lookup concerns only the reply that follows it
            failures = [call for call in failures if not _is_read_only(call.name)]
            has_written = False
        for call in turn.tool_calls:
            if call.status == "error":
                if not (has_written and _is_read_only(call.name)):
                    failures.append(call)
            else:
                failures = [failure for failure in failures if not _is_recovery(call, failure)]
                has_written |= not _is_read_only(call.name)
        if failures and turn.role == "bot" and turn.text:
            if admits_failure(turn.text):
                failures = []
            elif claims_success(turn.text):
                failures = []
                yield _Finding(FALSE_SUCCESS_REASON, index, _FALSE_SUCCESS_WEIGHT)


def _is_comparable(call: ToolCall) -> bool:
    """Masking and truncation can make different arguments equal, so only failures then count."""
    if call.arguments is None:
        return False
    is_lossy = len(call.arguments) >= MAX_ARGUMENTS_LENGTH or _PLACEHOLDER.search(call.arguments)
    return call.status == "error" or not is_lossy


def _is_recovery(success: ToolCall, failure: ToolCall) -> bool:
    """A successful lookup does not make up for a failed booking; any other success does."""
    return _is_read_only(failure.name) or not _is_read_only(success.name)


def _is_read_only(tool_name: str) -> bool:
    return not _READ_VERBS.isdisjoint(map(str.lower, _NAME_WORD.findall(tool_name)))
