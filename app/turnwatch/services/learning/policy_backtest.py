"""What the policy in force and a changed one would each have done with the latest dialogs."""

import threading
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from turnwatch.services.gateway import Gateway
from turnwatch.services.learning.backtest import RecordedScorer
from turnwatch.services.learning.promotions import open_serving_scorer
from turnwatch_core.dialogs import Dialog, Handling, TurnLabels
from turnwatch_core.failure import is_censored
from turnwatch_core.messages import HandoffRequest
from turnwatch_core.records import DialogStatus, Handoff, ThresholdMapping, map_threshold
from turnwatch_core.scoring import Prediction
from turnwatch_core.sections import POLICY
from turnwatch_core.settings import Policies, Policy, Settings
from turnwatch_inference.censoring import extract_bot_part
from turnwatch_inference.engine.predicting import predict_dialogs
from turnwatch_inference.evaluation.alarms import AlarmFigures, compute_alarm_figures
from turnwatch_storage.history import History, StoredDialog, merge_labels
from turnwatch_storage.models import ModelStore
from turnwatch_streams.offline import run_offline

_MAX_DIALOGS = 1000
_MAX_TURNS = 15_000
_MAX_DIALOG_TURNS = 200
_MAX_EXAMPLES = 10
_MAX_EXAMPLE_CHARACTERS = 200
_LOCK = threading.Lock()  # each backtest loads a model and takes a core

Result = Literal["none", "shadow", "sent"]


class PolicyFigures(Struct):
    sent: int  # handoffs in live mode
    shadow: int
    busiest_hour: int  # of `sent`
    alarms: AlarmFigures  # on the labelled dialogs that ran in shadow mode or in the holdout


class ChangedDialog(Struct):
    dialog_id: str
    episode: int
    text: str | None  # the customer's latest message at the handoff
    current: Result
    candidate: Result


class PolicyBacktest(Struct):
    dialogs: int
    since: float | None
    until: float | None
    current: PolicyFigures
    candidate: PolicyFigures
    truncated: int  # dialogs that a live handoff ended before the candidate would start one
    changed: int
    examples: list[ChangedDialog]


class Sample(NamedTuple):
    """Three parallel lists, and the threshold of the model that made the predictions."""

    statuses: list[DialogStatus]
    dialogs: list[Dialog]
    predictions: list[list[Prediction]]
    model_threshold: float


class _Outcome(NamedTuple):
    result: Result
    handoff: Handoff | None


def backtest_policy(
    gateway: Gateway, candidate: Policies, bot_id: str | None, queue: str | None
) -> PolicyBacktest:
    """`bot_id` and `queue` narrow the sample."""
    filters = {"bot_id": bot_id, "queue": queue}
    filters = {name: gateway.get_public_id(value) for name, value in filters.items() if value}
    condition = " AND ".join(["state = 'closed'", *(f"{name} = %({name})s" for name in filters)])
    database = gateway.queries.database
    with _LOCK:
        stored = History(database).list_latest_dialogs(_MAX_DIALOGS, condition, **filters)
        statuses, dialogs = extract_dialogs(stored)
        with open_serving_scorer(gateway) as scorer:
            predictions = [scores for _, scores in predict_dialogs(scorer, dialogs)]
        promoted = ModelStore(database).get_serving().promoted
        return compare_policies(
            Sample(statuses, dialogs, predictions, scorer.threshold),
            gateway.sections.get_value(POLICY),
            POLICY.normalise(candidate, gateway.hash_key),
            promoted[-1].thresholds if promoted else (),
        )


def extract_dialogs(stored: Sequence[StoredDialog]) -> tuple[list[DialogStatus], list[Dialog]]:
    """The bot's part of each, under an id of its own, since two bots may share a `dialog_id`."""
    statuses, dialogs, turn_count = [], [], 0
    for index, one in enumerate(stored):
        status, dialog_id = one.status, str(index)
        turns = [
            replace(row.turn, dialog_id=dialog_id, arrival=0.0)
            for row in one.turns[:_MAX_DIALOG_TURNS]
        ]
        if (turn_count := turn_count + len(turns)) > _MAX_TURNS:
            break
        if turns:
            handling = Handling(status.mode, status.intervened, flagged_turn=one.flagged_turn)
            labels = merge_labels(one.label_history)
            dialog = Dialog(dialog_id, turns, [TurnLabels()] * len(turns), labels, False, handling)
            statuses.append(status)
            dialogs.append(extract_bot_part(dialog))
    return statuses, dialogs


def compare_policies(
    sample: Sample, current: Policies, candidate: Policies, mappings: Sequence[ThresholdMapping]
) -> PolicyBacktest:
    before, after = (_simulate_policy(sample, policy, mappings) for policy in (current, candidate))
    changed = [
        _describe_change(status, dialog, old, new)
        for status, dialog, old, new in zip(
            sample.statuses, sample.dialogs, before, after, strict=True
        )
        if old.result != new.result
    ]
    times = list(map(_get_start_time, sample.statuses))
    return PolicyBacktest(
        dialogs=len(sample.dialogs),
        since=min(times, default=None),
        until=max(times, default=None),
        current=_count_outcomes(sample, before),
        candidate=_count_outcomes(sample, after),
        truncated=sum(
            is_censored(status) and outcome.handoff is None
            for status, outcome in zip(sample.statuses, after, strict=True)
        ),
        changed=len(changed),
        examples=changed[:_MAX_EXAMPLES],
    )


def _simulate_policy(
    sample: Sample, policy: Policies, mappings: Sequence[ThresholdMapping]
) -> list[_Outcome]:
    """Each dialog's first handoff, as the real step decides it."""
    scored = list(zip(sample.dialogs, sample.predictions, strict=True))
    scorer = RecordedScorer(scored, sample.model_threshold)
    settings = Settings.model_construct(policy=_map_thresholds(policy, mappings))
    handoffs: dict[str, Handoff] = {}
    for output in run_offline(sample.dialogs, scorer, settings):
        for signal in output.signals:
            if isinstance(signal, HandoffRequest):
                handoffs.setdefault(signal.handoff.dialog_id, signal.handoff)

    def build_outcome(handoff: Handoff | None) -> _Outcome:
        if handoff is None:
            return _Outcome("none", None)
        is_live = policy.resolve(handoff.bot_id, handoff.queue).mode == "live"
        return _Outcome("sent" if is_live else "shadow", handoff)

    return [build_outcome(handoffs.get(dialog.dialog_id)) for dialog in sample.dialogs]


def _map_thresholds(policy: Policies, mappings: Sequence[ThresholdMapping]) -> Policies:
    def build_update(one: Policy) -> dict[str, float]:
        threshold = one.risk_threshold
        return {} if threshold is None else {"risk_threshold": map_threshold(mappings, threshold)}

    overrides = {
        kind: {name: one.model_copy(update=build_update(one)) for name, one in table.items()}
        for kind, table in (("bots", policy.bots), ("queues", policy.queues))
    }
    return policy.model_copy(update={**build_update(policy), **overrides})


def _describe_change(
    status: DialogStatus, dialog: Dialog, old: _Outcome, new: _Outcome
) -> ChangedDialog:
    end = max(one.handoff.turn for one in (old, new) if one.handoff) + 1
    texts = [turn.text for turn in dialog.turns[:end] if turn.role == "user" and turn.text]
    text = texts[-1][:_MAX_EXAMPLE_CHARACTERS] if texts else None
    return ChangedDialog(status.dialog_id, status.episode, text, old.result, new.result)


def _count_outcomes(sample: Sample, outcomes: list[_Outcome]) -> PolicyFigures:
    rows = list(zip(sample.statuses, sample.dialogs, outcomes, strict=True))
    sent_by_hour = Counter(
        _get_start_time(status) // 3600 for status, _, one in rows if one.result == "sent"
    )
    return PolicyFigures(
        sent=sent_by_hour.total(),
        shadow=sum(one.result == "shadow" for one in outcomes),
        busiest_hour=max(sent_by_hour.values(), default=0),
        alarms=compute_alarm_figures(
            (dialog.failed, one.handoff.turn if one.handoff else None, len(dialog.turns))
            for status, dialog, one in rows
            if status.mode != "live" and dialog.failed is not None
        ),
    )


def _get_start_time(status: DialogStatus) -> float:
    return status.occurred_at or status.started_at
