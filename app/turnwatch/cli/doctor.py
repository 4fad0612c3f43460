"""What is wrong with this installation, and what to do about it."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clickhouse_driver.errors import ErrorCodes

from turnwatch.bootstrap import wiring
from turnwatch.bootstrap.cluster import build_cluster_database
from turnwatch.bootstrap.infer import open_scorer
from turnwatch.cli import promotion
from turnwatch.services.learning.archives import unpack_model, verify_scorer
from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.settings import Settings
from turnwatch_storage.models import ModelStore
from turnwatch_streams.runtime.cluster.admin import Admin
from turnwatch_streams.runtime.cluster.client import read_partition
from turnwatch_streams.runtime.cluster.hash_key import load_shared_hash_key
from turnwatch_streams.runtime.cluster.provisioning import MAX_REPLICAS
from turnwatch_streams.runtime.cluster.topics import ESSENTIAL_CONFIGS, Topics

_NOT_CREATED = (ErrorCodes.UNKNOWN_DATABASE, ErrorCodes.UNKNOWN_TABLE)


class Finding(NamedTuple):
    subject: str
    text: str
    is_problem: bool = True

    def __str__(self) -> str:
        return f"{'FIX' if self.is_problem else 'ok':<4}{self.subject}: {self.text}"


def run_checks(settings: Settings) -> Iterator[Finding]:
    checks = [("Model", _check_model, ""), ("Webhooks", _check_destinations, "")]
    if settings.clickhouse or settings.kafka:
        checks.append(
            ("ClickHouse", _check_clickhouse, "Check the address in TURNWATCH_CLICKHOUSE")
        )
    if settings.kafka:
        advice = (
            "Check TURNWATCH_KAFKA, the brokers' advertised listeners, and that `cluster.tls`, "
            "`cluster.ca_file` and `cluster.sasl_*` match that listener"
        )
        checks += [("API token", _check_token, ""), ("Kafka", _check_kafka, advice)]
    for subject, check, advice in checks:
        try:
            for text, is_problem in check(settings):
                yield Finding(subject, text, is_problem)
        except InputError as error:
            yield Finding(subject, str(error))
        except UnavailableError as error:
            cause = str(error).removeprefix(f"{subject}: ").rstrip(".")
            yield Finding(subject, f"{cause}. {advice}")


def _check_model(settings: Settings) -> Iterator[tuple[str, bool]]:
    version = verify_scorer(wiring.build_scorer(settings)).version
    with tempfile.TemporaryDirectory() as temporary_directory:
        if not _fetch_promoted_model(settings, directory := Path(temporary_directory)):
            yield f"version {version} loads and scores", False
            return
        yield (
            f"the configured version {version} loads and scores, and serves after a rollback",
            False,
        )
        promoted = verify_scorer(open_scorer(settings, directory)).version
        yield f"the promoted version {promoted} is serving; it loads and scores", False


def _fetch_promoted_model(settings: Settings, directory: Path) -> bool:
    """From where a worker gets it. The embedded ClickHouse is reached through the API."""
    if settings.clickhouse:
        store = ModelStore(build_cluster_database(settings))
        with suppress(UnavailableError):  # the ClickHouse check reports it
            if promoted := store.get_serving().promoted:
                unpack_model(store.get_archive(promoted[-1].digest), directory)
                return True
    elif not settings.kafka:
        serving = promotion.find_serving_model(settings, url=None, token=None)
        if serving and serving.overview.promoted:
            promotion.download_model(serving.client, serving.overview.serving, directory)
            return True
    return False


def _check_destinations(settings: Settings) -> Iterator[tuple[str, bool]]:
    names = [destination.name for destination in wiring.build_destinations(settings)]
    yield f"{', '.join(names) or 'none'} configured; nothing was sent", False


def _check_token(settings: Settings) -> Iterator[tuple[str, bool]]:
    yield ("set", False) if settings.api_token else ("a gateway needs TURNWATCH_API_TOKEN", True)


def _check_clickhouse(settings: Settings) -> Iterator[tuple[str, bool]]:
    database = build_cluster_database(settings)
    try:
        [(version, migration)] = database.execute("SELECT version(), max(name) FROM migrations")
    except UnavailableError as error:
        if getattr(error.__cause__, "code", None) not in _NOT_CREATED:
            raise
        command = "sink" if settings.kafka else "serve"
        yield f"{database.name} has no tables yet: start `turnwatch {command}`", True
    else:
        yield f"version {version} at {database.address}, migrated to {migration}", False


def _check_kafka(settings: Settings) -> Iterator[tuple[str, bool]]:
    with Admin(settings) as admin:
        yield f"connected to {settings.kafka}", False
        topics = admin.topics
        found = admin.describe_topics([*topics.layouts, *topics.sources])
        if topics.rasa and topics.rasa not in found:
            yield f"there is no topic {topics.rasa}: check `connectors.rasa.topic`", True
        if missing := [name for name in topics.layouts if name not in found]:
            yield f"{', '.join(missing)} missing: any worker, sink or gateway creates them", True
            return
        admin.check_partitions()
        replicas = MAX_REPLICAS if admin.count_live_brokers() >= MAX_REPLICAS else 1
        for name, config in admin.fetch_configs(list(topics.layouts)).items():
            if min(len(partition["replica_nodes"]) for partition in found[name]) < replicas:
                yield f"{name} has fewer than {replicas} replicas: reassign its partitions", True
            yield from _check_topic_config(topics, name, config)
        if next(read_partition(settings, topics.keys), None):
            load_shared_hash_key(settings)
        survey = admin.fetch_cluster_status()
        yield from ((problem, True) for problem in survey.get_problems())
        if not survey.get_problems():
            yield (
                f"{survey.count_open_dialogs():,} open dialogs, {survey.get_lag():.1f} s behind",
                False,
            )


def _check_topic_config(
    topics: Topics, name: str, config: dict[str, str]
) -> Iterator[tuple[str, bool]]:
    if not config:
        yield f"cannot read the settings of {name}: grant DescribeConfigs on it", True
        return
    for key, expected in topics.layouts[name].config.items():
        if (actual := config.get(key, expected)) == expected:
            continue
        if key == "retention.ms":  # an operator's to change, unless it keeps unmasked text longer
            if name == topics.turns and not 0 <= int(actual) <= int(expected):
                yield (
                    f"{name} keeps unmasked text longer than `cluster.input_retention_hours`: "
                    f"set {key}={expected} on it, or raise that setting; it is {actual}",
                    True,
                )
        elif key in ESSENTIAL_CONFIGS:
            yield f"set {key}={expected} on {name}; it is {actual}", True
        elif key == "segment.ms" and int(actual) > int(expected):
            hours = int(actual) / 3_600_000
            yield f"{name} has {key}={actual}: deleting text may take {hours:g} hours more", False
