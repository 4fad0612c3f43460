"""Which weights each bot's learner has at each offset of a dialog log, and their use on a turn."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from turnwatch_core.formats import Format
from turnwatch_core.learning.calibration import BotWeights, Calibration, sigmoid
from turnwatch_core.records import BotCalibration, DialogStatus
from turnwatch_core.scoring import Prediction
from turnwatch_streams.step.timeline import Entries

KEY_PREFIX = "\tlearner "  # no dialog id holds a control character
_MAX_CHANGES = 3  # of one bot, for a replay that starts before the checkpoint
_MAX_BOTS = 2000  # beyond it, those whose weights were withdrawn are forgotten
_EXPLAINED_FROM = 0.75  # of the threshold


class _Change(Struct):
    offset: int  # it applies to the entries after this one
    announced: BotCalibration


_CHANGES: Format[list[_Change]] = Format("a bot's calibrations", list[_Change], version=1)


class BotTimelines:
    def __init__(self) -> None:
        self._changes: dict[str, list[_Change]] = {}  # by bot, oldest first
        self._changed_bot_ids: set[str] = set()

    def restore(self, key: str, stored: bytes) -> None:
        self._changes[key.removeprefix(KEY_PREFIX)] = _CHANGES.decode(stored)

    def collect_changes(self) -> dict[str, bytes | None]:
        bot_ids, self._changed_bot_ids = self._changed_bot_ids, set()
        if len(self._changes) > _MAX_BOTS:
            for bot_id, changes in list(self._changes.items()):
                if not changes[-1].announced.weights:
                    bot_ids.add(bot_id)
                    del self._changes[bot_id]
        kept = self._changes
        return {
            KEY_PREFIX + bot_id: _CHANGES.encode(kept[bot_id]) if bot_id in kept else None
            for bot_id in bot_ids
        }

    def split_entries(self, entries: Entries) -> Iterator[Entries]:
        """Runs within which no bot's weights change. Each must be used before the next is taken."""
        start = 0
        for end, entry in enumerate(entries, 1):
            if announced := [item for item in entry.inputs if isinstance(item, BotCalibration)]:
                yield entries[start:end]
                start = end
                for item in announced:
                    self._add_change(entry.offset, item)
        if start < len(entries):
            yield entries[start:]

    def get_weights(self, bot_id: str, offset: int) -> BotWeights | None:
        for change in reversed(self._changes.get(bot_id, ())):
            if change.offset < offset:
                return change.announced.weights
        return None

    def _add_change(self, offset: int, item: BotCalibration) -> None:
        """A repeated or outdated announcement is ignored."""
        changes = self._changes.setdefault(item.bot_id, [])
        if not changes or item.revision > changes[-1].announced.revision:
            changes[:] = [*changes[1 - _MAX_CHANGES :], _Change(offset, item)]
            self._changed_bot_ids.add(item.bot_id)


class Calibrations(Struct):
    """Those in force for a run of entries."""

    bots: BotTimelines
    offset: int = -1
    shared: Calibration | None = None  # learnt for all bots by an earlier release

    def select(
        self, bot_id: str | None, prediction: Prediction, model_version: str
    ) -> Calibration | None:
        weights = self.bots.get_weights(bot_id or "", self.offset)
        is_applicable = weights and weights.is_applicable(prediction, model_version)
        return weights if is_applicable else self.shared


def calibrate_predictions(
    calibration: Calibration,
    predictions: Sequence[Prediction],
    first_position: int,
    dialog: DialogStatus,
    threshold: float,
) -> list[Prediction]:
    """`dialog` is the status from before these predictions."""
    risks = dialog.trend[: max(0, len(dialog.trend) - dialog.turn_count + first_position)]
    calibrated = []
    for position, prediction in enumerate(predictions, first_position):
        if prediction.asks_for_human or prediction.routine_risk is not None:
            risks.append(prediction.risk)  # a fact, not a forecast
            calibrated.append(prediction)
            continue
        risk = sigmoid(calibration.compute_logit(prediction, position, dialog.channel == "ivr"))
        risks.append(risk)
        reasons = prediction.reasons
        if isinstance(calibration, BotWeights) and risk >= _EXPLAINED_FROM * threshold:
            reasons = [*reasons, _explain_risk(risks, position)]
        calibrated.append(replace(prediction, risk=risk, reasons=reasons))
    return calibrated


def _explain_risk(risks: list[float], last_position: int) -> str:
    """Names the turn, counted from 1, at which the risk rose most."""
    first_position = last_position + 1 - len(risks)
    rises = [0.0, *(later - earlier for earlier, later in pairwise(risks))]
    position = first_position + rises.index(max(rises))
    return f"from turn {position + 1} on, it resembles this bot's failed dialogs"
