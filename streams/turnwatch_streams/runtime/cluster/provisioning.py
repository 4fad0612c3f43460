"""Creating and configuring topics, on brokers that may refuse some of what is asked.

Hosted Kafka allows only some topic settings and replication factors, and offers no way to list
them. So each is tried with `validate_only` first.
"""

import logging
from collections.abc import Mapping

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import (
    InvalidConfigurationError,
    InvalidReplicationFactorError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    for_code,
)

from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_streams.runtime.cluster.topics import ESSENTIAL_CONFIGS, Layout

log = logging.getLogger(__name__)

MAX_REPLICAS = 3
_CONFIG_REFUSALS = (InvalidConfigurationError, PolicyViolationError)


def create_topic(client: KafkaAdminClient, name: str, layout: Layout) -> None:
    """It is no error if another process creates the topic meanwhile."""

    def request(replicas: int, config: Mapping[str, str], validate_only: bool) -> Exception | None:
        options = {
            "num_partitions": layout.partitions,
            "replication_factor": replicas,
            "configs": config,
        }
        response = client.create_topics(
            {name: options}, validate_only=validate_only, raise_errors=False
        )
        [result] = response["topics"]
        if result["error_code"] in (0, TopicAlreadyExistsError.errno):
            return None
        error: Exception = for_code(result["error_code"])(result["error_message"])
        return error

    essential = _get_essential_config(layout)
    for replicas in range(MAX_REPLICAS, 0, -1):
        error = request(replicas, essential, validate_only=True)
        if not isinstance(error, InvalidReplicationFactorError):
            break
    config = layout.config | {"min.insync.replicas": str(max(1, replicas - 1))}
    if not error and request(replicas, config, validate_only=True):
        for key, value in list(config.items()):
            refusal = request(replicas, essential | {key: value}, validate_only=True)
            if isinstance(refusal, _CONFIG_REFUSALS):
                log.warning("Creating %s without %s=%s: %s", name, key, value, refusal)
                del config[key]
    if error := error or request(replicas, config, validate_only=False):
        error_type = UnavailableError if getattr(error, "retriable", False) else InputError
        raise error_type(f"cannot create {name}: {error}")


def complete_configs(client: KafkaAdminClient, layouts: Mapping[str, Layout]) -> None:
    """A topic that someone else created may have the broker's defaults, such as 7 days' retention.

    A value that was set on the topic is an operator's choice, and stays.
    """
    resources = [ConfigResource("topic", name) for name in layouts]
    for name, entries in client.describe_configs(resources, config_filter="all")["topic"].items():
        changes = {
            key: value
            for key, value in _get_essential_config(layouts[name]).items()
            if key in entries
            and entries[key]["config_source"] != "DYNAMIC_TOPIC_CONFIG"
            and entries[key]["value"] != value
        }
        if changes:
            resource = ConfigResource("topic", name, changes)
            result = client.alter_configs([resource], raise_on_unknown=False)["topic"][name]
            if result != "OK":
                settings = ", ".join(f"{key}={value}" for key, value in changes.items())
                raise InputError(f"set {settings} on {name}; Turnwatch could not: {result}")


def _get_essential_config(layout: Layout) -> dict[str, str]:
    return {key: value for key, value in layout.config.items() if key in ESSENTIAL_CONFIGS}
