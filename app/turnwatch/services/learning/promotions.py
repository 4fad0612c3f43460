"""What a gateway works out about a stored model before it is promoted."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from turnwatch.services.gateway import Gateway
from turnwatch.services.learning import archives, volumes
from turnwatch_core.dialogs import Dialog, TurnLabels
from turnwatch_core.failure import find_takeover
from turnwatch_core.records import ThresholdMapping
from turnwatch_core.scoring import Scorer
from turnwatch_core.sections import POLICY
from turnwatch_inference.manifest import STARTER, read_manifest
from turnwatch_storage.history import History
from turnwatch_storage.models import ModelEntry, ModelStore

_MAX_DIALOGS = 1500
_MAX_TURNS = 40_000
_MAX_SCORED_TURNS = 200  # of one dialog
_MIN_UNCENSORED_DIALOGS = 500
_MAX_HOLDOUT_AGE_SECONDS = 14 * 86_400
_MEMORY_BUDGET = 64 * 2**20


def forecast_promotion(gateway: Gateway, entry: ModelEntry) -> list[volumes.VolumeChange]:
    dialogs = _load_recent_dialogs(History(gateway.queries.database))
    with open_serving_scorer(gateway) as serving, _unpack_model(gateway, entry.digest) as directory:
        promoted = ModelStore(gateway.queries.database).get_serving().promoted
        policy = gateway.sections.get_value(POLICY)
        mappings = promoted[-1].thresholds if promoted else ()
        return volumes.forecast_volumes(dialogs, policy, serving, mappings, _load_scorer(directory))


def compute_mappings(gateway: Gateway, entry: ModelEntry) -> tuple[ThresholdMapping, ...]:
    if not volumes.list_configured_thresholds(gateway.sections.get_value(POLICY)):
        return ()
    return volumes.build_mappings(forecast_promotion(gateway, entry))


def read_trained_until(gateway: Gateway, entry: ModelEntry) -> dict[str, float]:
    with _unpack_model(gateway, entry.digest) as directory:
        times = read_manifest(directory).config.get("trained_until", {})
    return {gateway.get_public_id(bot_id): time for bot_id, time in times.items()}


@contextmanager
def open_serving_scorer(gateway: Gateway) -> Iterator[Scorer]:
    """A copy of the serving model, apart from the one that scores live dialogs."""
    if promoted := ModelStore(gateway.queries.database).get_serving().promoted:
        with _unpack_model(gateway, promoted[-1].digest) as directory:
            yield _load_scorer(directory)
    else:
        yield _load_scorer(gateway.settings.model or STARTER)


def _load_recent_dialogs(history: History) -> list[Dialog]:
    """A live dialog ends at its handoff, which hides whether another model would flag it later."""
    stored = history.list_latest_dialogs(_MAX_DIALOGS, "state = 'closed'")
    if any(dialog.status.mode == "live" for dialog in stored):
        condition = "state = 'closed' AND mode = 'holdout' AND episode > %(start)s"
        start = stored[0].status.episode - _MAX_HOLDOUT_AGE_SECONDS
        holdout = history.list_latest_dialogs(_MAX_DIALOGS, condition, start=start)
        stored = holdout if len(holdout) >= _MIN_UNCENSORED_DIALOGS else stored
    dialogs, turn_count = [], 0
    for dialog in stored:
        turns = [one.turn for one in dialog.turns[:_MAX_SCORED_TURNS]]
        turns = turns[: find_takeover(turns)]
        if turns and (turn_count := turn_count + len(turns)) <= _MAX_TURNS:
            dialogs.append(Dialog(dialog.status.dialog_id, turns, [TurnLabels()] * len(turns)))
    return dialogs


@contextmanager
def _unpack_model(gateway: Gateway, digest: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        archive = ModelStore(gateway.queries.database).get_archive(digest)
        archives.unpack_model(archive, Path(temporary_directory))
        yield Path(temporary_directory)


def _load_scorer(directory: Path) -> Scorer:
    from turnwatch_inference.engine.loading import load_scorer  # slow to import

    return load_scorer(directory, _MEMORY_BUDGET)
