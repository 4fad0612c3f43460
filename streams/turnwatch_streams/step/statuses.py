"""Each episode's `DialogStatus`: what a turn changes in it, and publishing it once a plan."""

from msgspec.structs import replace

from turnwatch_core.events import Turn
from turnwatch_core.records import DialogStatus, Erased
from turnwatch_core.scoring import Prediction
from turnwatch_streams.step.state import DecisionState

_TREND_LENGTH = 16
_PREVIEW_LENGTH = 160


class ChangedStatuses:
    def __init__(self) -> None:
        self._by_key: dict[tuple[str, int], DialogStatus] = {}

    def mark_changed(self, status: DialogStatus, updated_at: float = 0.0) -> None:
        status.revision += 1
        status.updated_at = max(status.updated_at, updated_at)
        self._by_key[status.dialog_id, status.episode] = status

    def remove_erased(self, erased: Erased) -> None:
        self._by_key = {
            (dialog_id, episode): status
            for (dialog_id, episode), status in self._by_key.items()
            if dialog_id != erased.dialog_id or not erased.covers(episode)
        }

    def collect_copies(self) -> list[DialogStatus]:
        changed, self._by_key = self._by_key, {}
        return list(map(replace, changed.values()))


def copy_turn_metadata(decision: DecisionState, turn: Turn) -> None:
    """A sender need name the channel, bot, queue and so on only once."""
    status = decision.status
    if status.state == "open":
        status.updated_at = max(status.updated_at, turn.arrival)
    if turn.channel == "ivr":
        status.channel = "ivr"
    if turn.customer_id and status.customer_id and turn.customer_id != status.customer_id:
        decision.customer_changes += 1
    status.customer_id = turn.customer_id or status.customer_id
    status.bot_id = turn.bot_id or status.bot_id
    status.bot_version = turn.bot_version or status.bot_version
    status.queue = turn.queue or status.queue
    status.language = turn.language or status.language


def update_scores(
    decision: DecisionState, turns: list[Turn], predictions: list[Prediction], *, is_revision: bool
) -> None:
    """`turns` are one new or revised turn, and those that it caused to be scored again."""
    status, latest = decision.status, predictions[-1]
    added_count = 0 if is_revision else 1
    kept = status.trend[: max(0, len(status.trend) - len(turns) + added_count)]
    risks = [round(prediction.risk, 3) for prediction in predictions]
    status.trend = (kept + risks)[-_TREND_LENGTH:]
    status.turn_count += added_count
    status.risk = latest.risk
    status.peak_risk = max(status.peak_risk, latest.risk)
    status.reasons = latest.reasons
    status.category = latest.category
    status.nps = latest.nps
    decision.categories = latest.categories or {}
    for turn in turns:
        if turn.role == "user" and turn.text:
            status.last_message = turn.text[:_PREVIEW_LENGTH]
