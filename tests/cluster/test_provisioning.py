"""Topics on brokers that refuse settings, and topics that someone else has created."""

import uuid
from contextlib import closing

import pytest
from kafka import KafkaAdminClient

from tests.support.server import wait_until
from turnwatch.cli.doctor import _check_topic_config
from turnwatch_core.errors import InputError
from turnwatch_core.settings import Settings
from turnwatch_streams.runtime.cluster.admin import Admin
from turnwatch_streams.runtime.cluster.client import publish_blocking
from turnwatch_streams.runtime.cluster.wire import OutgoingRecord

HOUR_MS = 3_600_000


@pytest.fixture
def settings(broker):
    cluster = {"prefix": f"test-{uuid.uuid4().hex[:8]}", "partitions": 1}
    return Settings(kafka=broker.address, cluster=cluster)


@pytest.fixture
def admin(settings):
    with Admin(settings) as admin:
        yield admin


def fetch_config(admin, topic):
    return admin.fetch_configs([topic])[topic]


def test_a_refused_setting_is_left_out_unless_it_is_essential(admin, caplog):
    topics = admin.topics
    config = topics.layouts[topics.turns].config
    config |= {"segment.bytes": "1", "retention.ms": "refused"}
    with pytest.raises(InputError, match=rf"cannot create {topics.turns}.*retention.ms"):
        admin.create_topics()
    config["retention.ms"] = str(HOUR_MS)
    admin.create_topics()
    assert f"Creating {topics.turns} without segment.bytes=1" in caplog.text
    del config["segment.bytes"]
    assert config.items() <= fetch_config(admin, topics.turns).items()


@pytest.mark.parametrize(
    ("configs", "expected_hours"), [({}, 6), ({"retention.ms": str(24 * HOUR_MS)}, 24)]
)
def test_an_existing_input_topic_does_not_keep_the_brokers_defaults(
    settings, admin, configs, expected_hours
):
    topic = admin.topics.turns
    with closing(KafkaAdminClient(bootstrap_servers=settings.kafka)) as kafka:
        kafka.create_topics({topic: {"configs": configs}}, wait_for_metadata=True)
    admin.create_topics()
    wait_until(lambda: fetch_config(admin, topic)["message.timestamp.type"] == "LogAppendTime")
    config = fetch_config(admin, topic)
    assert int(config["retention.ms"]) == expected_hours * HOUR_MS
    findings = _check_topic_config(admin.topics, topic, config)
    assert any(is_problem for _, is_problem in findings) == bool(configs)


def test_output_topics_are_written_without_compression(settings, admin, broker):
    admin.create_topics()
    topics, value = admin.topics, b"repetitive " * 100
    names = [topics.handoffs, topics.alerts, topics.dead_letters, topics.scores]
    publish_blocking(settings, [[OutgoingRecord(name, 0, value) for name in names]])
    segments = [next(broker._directory.glob(f"data/{name}-0/*.log")) for name in names]
    assert [value in segment.read_bytes() for segment in segments] == [True, True, True, False]
