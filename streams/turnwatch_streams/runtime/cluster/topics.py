"""The topics and consumer groups of one deployment."""

import zlib
from typing import NamedTuple

from turnwatch_core.settings import Settings

MAX_RECORD_BYTES = 8 * 2**20
# A broker may refuse any other setting, at the cost of speed or of deleting text later.
ESSENTIAL_CONFIGS = ("cleanup.policy", "message.timestamp.type", "retention.ms")
_MINUTE_MS = 60_000
_HOUR_MS = 60 * _MINUTE_MS


class Layout(NamedTuple):
    partitions: int
    config: dict[str, str]


class Topics:
    def __init__(self, settings: Settings) -> None:
        cluster, prefix = settings.cluster, settings.cluster.prefix
        self.partitions = cluster.partitions

        self.turns = f"{prefix}.turns"
        self.handoffs = f"{prefix}.handoffs"
        self.alerts = f"{prefix}.alerts"
        self.dead_letters = f"{prefix}.dead-letters"
        self.outputs = {self.handoffs, self.alerts, self.dead_letters}

        self.dialogs = f"{prefix}.dialogs"
        self.coordinator = f"{prefix}.coordinator"
        self.scores = f"{prefix}.scores"
        self.keys = f"{prefix}.keys"

        self.workers = f"{prefix}-workers"
        self.forwarders = f"{prefix}-forwarders"
        self.sinks = f"{prefix}-sinks"

        self.rasa = settings.connectors.rasa.topic
        self.sources = [self.turns, self.rasa] if self.rasa else [self.turns]

        log, state = _build_log_config(cluster.retention_hours), _build_changelog_config()
        self.layouts = {
            self.turns: Layout(
                cluster.input_partitions, _build_log_config(cluster.input_retention_hours)
            ),
            self.handoffs: Layout(self.partitions, log),
            self.alerts: Layout(1, log),
            self.dead_letters: Layout(1, log),
            self.dialogs: Layout(self.partitions, log),
            self.get_changelog(self.dialogs): Layout(self.partitions, state),
            self.coordinator: Layout(1, log),
            self.get_changelog(self.coordinator): Layout(1, state),
            self.scores: Layout(self.partitions, log),
            self.keys: Layout(1, {"cleanup.policy": "compact"}),
        }

    @staticmethod
    def get_changelog(log: str) -> str:
        return f"{log}-changelog"

    def get_partition(self, dialog_id: str) -> int:
        return zlib.crc32(dialog_id.encode()) % self.partitions


def _build_log_config(retention_hours: int) -> dict[str, str]:
    return {
        "cleanup.policy": "delete",
        "retention.ms": str(retention_hours * _HOUR_MS),
        "segment.ms": str(_HOUR_MS),  # only closed segments expire
        "message.timestamp.type": "LogAppendTime",
        "max.message.bytes": str(MAX_RECORD_BYTES),
    }


def _build_changelog_config() -> dict[str, str]:
    """Compacted soon and often: a worker that takes over reads whatever is left."""
    return {
        "cleanup.policy": "compact",
        "segment.ms": str(10 * _MINUTE_MS),
        "segment.bytes": str(64 * 2**20),
        "min.cleanable.dirty.ratio": "0.1",
        "max.compaction.lag.ms": str(6 * _HOUR_MS),  # for brokers that refuse the settings above
        "delete.retention.ms": str(10 * _MINUTE_MS),
        "max.message.bytes": str(MAX_RECORD_BYTES),
    }
