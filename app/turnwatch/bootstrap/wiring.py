"""Building the parts that both runtimes share from the settings."""

from functools import partial

from turnwatch.bootstrap.infer import open_scorer
from turnwatch.services.digest import render_digest
from turnwatch.services.learning.model_loader import ModelLoader
from turnwatch_core.scoring import Scorer
from turnwatch_core.sections import POLICY
from turnwatch_core.settings import Settings
from turnwatch_storage.database import Database
from turnwatch_storage.models import ModelStore
from turnwatch_streams.coordinator import Coordinator
from turnwatch_streams.delivery.destinations import build_platform_destinations
from turnwatch_streams.delivery.notifications.destination import NotificationDestination
from turnwatch_streams.delivery.webhooks import WebhookDestination
from turnwatch_streams.delivery.worker import Destination
from turnwatch_streams.step import DialogStep
from turnwatch_streams.step.table import BlobStore


def build_scorer(settings: Settings) -> Scorer:
    return open_scorer(settings, settings.model)


def build_model_loader(settings: Settings, url: str | None) -> ModelLoader:
    """Promoted models, from the ClickHouse at `url`. A process needs only one."""
    store = ModelStore(Database(url)) if url else None
    return ModelLoader(store, settings.data_dir / "models", partial(open_scorer, settings))


def build_step(
    settings: Settings, scorer: Scorer, hash_key: bytes, blobs: BlobStore | None = None
) -> DialogStep:
    return DialogStep(scorer, _hash_policy_names(settings, hash_key), blobs)


def build_coordinator(settings: Settings, hash_key: bytes) -> Coordinator:
    # A gateway alone needs no river.
    from turnwatch_inference.drift import Monitor
    from turnwatch_inference.online import BotLearners

    learning = settings.learning
    learner = BotLearners(
        learning.warmup_seconds, settings.retention_days * 86_400, is_enabled=learning.recalibrate
    )
    drift = Monitor(learning.accept_drift_after_days)
    return Coordinator(_hash_policy_names(settings, hash_key), drift, learner)


def build_destinations(settings: Settings) -> list[Destination]:
    webhooks = [WebhookDestination(name, webhook) for name, webhook in settings.webhooks.items()]
    return [*webhooks, *build_platform_destinations(settings.connectors)]


def build_notification_destination(
    settings: Settings, url: str | None, hash_key: bytes
) -> Destination:
    """Digests are built from the ClickHouse at `url`."""
    database = Database(url) if url else None
    render = partial(render_digest, database, settings.learning.holdout)
    return NotificationDestination(hash_key, render)


def _hash_policy_names(settings: Settings, hash_key: bytes) -> Settings:
    """This policy applies to the log entries before the policy's first revision."""
    return settings.model_copy(update={"policy": POLICY.normalise(settings.policy, hash_key)})
