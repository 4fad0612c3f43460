"""The models that a deployment knows, as the API shows and changes them."""

import tempfile
import time
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from turnwatch.services.learning import archives
from turnwatch_core.errors import InputError
from turnwatch_core.records import LearnerReport, ThresholdMapping
from turnwatch_core.settings import Settings
from turnwatch_inference.manifest import STARTER, read_manifest
from turnwatch_storage.models import Arm, ModelEntry, ModelStore


class Overview(Struct):
    serving: str
    configured: str  # serves when nothing is promoted
    promoted: list[str]  # oldest first; a rollback takes off the last
    latest_scored_by: str | None
    models: list[ModelEntry]
    learners: list[LearnerReport]
    holdout: dict[str, Arm]
    thresholds: list[ThresholdMapping] = []  # of the serving model
    model_threshold: float | None = None  # its own


def build_overview(store: ModelStore, settings: Settings) -> Overview:
    manifest, entries = read_manifest(settings.model or STARTER), store.list_entries()
    configured = manifest.version
    promotions = store.get_serving().promoted
    promoted = [model.version for model in promotions]
    serving = promoted[-1] if promoted else configured
    return Overview(
        serving=serving,
        configured=configured,
        promoted=promoted,
        latest_scored_by=store.get_latest_model_version(),
        models=entries,
        learners=[_mark_outdated(report, serving) for report in store.list_learner_reports()],
        holdout=store.get_holdout_arms(),
        thresholds=list(promotions[-1].thresholds) if promotions else [],
        model_threshold=next(
            (entry.threshold for entry in entries if entry.version == serving),
            manifest.config.get("threshold"),
        ),
    )


def _mark_outdated(report: LearnerReport, serving_version: str) -> LearnerReport:
    """A learner's weights apply only to the model that they were fitted with."""
    if report.model_version == serving_version:
        return report
    obstacle = "it needs labelled dialogs that the serving model scored"
    return replace(report, calibration_id=None, obstacle=obstacle)


def get_model_archive(store: ModelStore, settings: Settings, version: str) -> bytes | None:
    if entry := store.get_entry(version):
        return store.get_archive(entry.digest)
    directory = settings.model or STARTER
    return archives.pack_model(directory) if read_manifest(directory).version == version else None


def store_model(store: ModelStore, packed: bytes, actor: str) -> ModelEntry:
    """Store a zipped model directory, if it loads and scores."""
    # A gateway loads a model only for this.
    from turnwatch_inference.engine.loading import load_scorer

    with tempfile.TemporaryDirectory() as temporary_directory:
        archives.unpack_model(packed, directory := Path(temporary_directory))
        try:
            scorer = archives.verify_scorer(load_scorer(directory))
        except InputError as error:
            raise InputError(str(error).replace(temporary_directory, "the upload")) from None
        packed = archives.pack_model(directory)
    entry = ModelEntry(
        scorer.version, archives.compute_digest(packed), time.time(), actor, scorer.threshold
    )
    store.prune_models()
    known = store.get_entry(entry.version)
    if known and known.digest != entry.digest:
        raise InputError(f"other files are already stored as the version {entry.version}")
    store.put_model(known or entry, packed)
    return known or entry
