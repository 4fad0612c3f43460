"""A cluster as its users run it: real Kafka and ClickHouse, and a process for each service."""

import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

import httpx
import msgspec
import pytest
from kafka import KafkaProducer

from tests.support.certificates import create_self_signed_certificate
from tests.support.server import Server, build_environment, wait_until
from tools.broker import Broker, find_free_port, find_missing_programs
from turnwatch_core.settings import Settings
from turnwatch_streams.runtime.cluster.admin import Admin
from turnwatch_streams.runtime.cluster.client import read_partition
from turnwatch_streams.runtime.cluster.topics import Topics

# So that a process can be started from a module of the tests.
_PATHS = [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[2])]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _PATHS))


class Service:
    """A worker or a sink."""

    def __init__(self, cluster, command, name):
        self._cluster = cluster
        self._command = command
        self.log = cluster.directory / f"{name}.log"
        self.process = None

    def start(self):
        """Returns at once; see `is_ready`."""
        cluster = self._cluster
        with self.log.open("a") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                [sys.executable, "-m", cluster.module, self._command, "--port", "0"],
                env=build_environment(**cluster.settings),
                cwd=cluster.directory,
                stdout=log,
                stderr=log,
            )
        return self

    @property
    def url(self):
        """None until it listens. A port chosen beforehand could be taken in the meantime."""
        found = re.search(rb"Health: (\S+)/readyz", self.log.read_bytes()[self._log_start :])
        return found and found[1].decode()

    @property
    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def is_ready(self):
        assert self.is_running, self.log.read_text()[-3000:]
        try:
            return bool(self.url) and self._cluster.probe.get(f"{self.url}/readyz").is_success
        except httpx.TransportError:
            return False

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Cluster(Server):
    """A `Server` whose `start`, `stop` and `kill` apply to gateway, workers and sink alike."""

    def __init__(self, directory, kafka, clickhouse, config="", workers=1, **settings):
        self.prefix = f"test-{uuid.uuid4().hex[:8]}"
        defaults = {"cluster__prefix": self.prefix, "cluster__partitions": 4}
        super().__init__(
            directory, config, kafka=kafka, clickhouse=clickhouse, **defaults | settings
        )
        self.workers = [Service(self, "worker", f"worker-{number}") for number in range(workers)]
        self.sink = Service(self, "sink", "sink")
        self.probe = httpx.Client(timeout=2)
        self.process = None

    @property
    def services(self):
        return [*self.workers, self.sink]

    def start(self):
        try:
            for service in self.services:
                service.start()
            self.start_gateway()
            self.wait_until_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def start_gateway(self):
        return super().start()

    def wait_until_ready(self):
        wait_until(
            lambda: (
                all(service.is_ready() for service in self.services) and not self.get_problems()
            ),
            240,
        )

    def wait_until_processed(self, timestamp):
        """Until every consumer has processed what was in its topics at that time."""

        def is_done():
            statuses = [
                status for group in admin.fetch_cluster_status() for status in group.values()
            ]
            return all(status and (status.processed_until or 0) > timestamp for status in statuses)

        with Admin(self.build_kafka_settings()) as admin:
            wait_until(is_done, 240)

    def stop(self):
        running = [service.process for service in self.services if service.is_running]
        try:
            for process in running:
                process.terminate()
            return max([super().stop(), *(process.wait(60) for process in running)], key=abs)
        finally:
            self.kill()

    def kill(self):
        for process in filter(
            None, [self.process, *(service.process for service in self.services)]
        ):
            process.kill()
            process.wait()

    def get_problems(self):
        return self.http.get("/readyz").json().get("problems", [])

    def get_clickhouse_url(self):
        return self.settings["clickhouse"]

    def build_kafka_settings(self):
        partitions = self.settings["cluster__partitions"]
        cluster = {"prefix": self.prefix, "partitions": partitions}
        return Settings(kafka=self.settings["kafka"], cluster=cluster)

    def read_records(self, name):
        """All that a topic holds, partition by partition: `read_records("dialogs")`."""
        settings, topic = self.build_kafka_settings(), f"{self.prefix}.{name}"
        partitions = range(Topics(settings).layouts[topic].partitions)
        return [
            record
            for partition in partitions
            for record in read_partition(settings, topic, partition)
        ]

    def read_values(self, name):
        return [record.value for record in self.read_records(name)]

    def produce(self, *values, topic=None, **options):
        """As a bot would: bytes or JSON values, with no key, by default to the input topic."""
        producer = KafkaProducer(bootstrap_servers=self.settings["kafka"], **options)
        topic = topic or f"{self.prefix}.turns"
        encoded = (
            value if isinstance(value, bytes) else msgspec.json.encode(value) for value in values
        )
        for receipt in [producer.send(topic, value) for value in encoded]:
            receipt.get(30)
        producer.close()


def require_kafka():
    if missing := find_missing_programs():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Kafka needs {', '.join(missing)}")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """Also listens at `secure_address`, with SASL and a certificate that is in `ca_file`."""
    require_kafka()
    directory, port = tmp_path_factory.mktemp("kafka"), find_free_port()
    certificate, both = create_self_signed_certificate(directory)
    login = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    token_login = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": both,
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": token_login,
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": login,
    }
    with Broker(directory, listeners={"SASL_SSL": port}, properties=properties) as broker:
        broker.secure_address, broker.ca_file = f"127.0.0.1:{port}", certificate
        yield broker


@pytest.fixture(scope="session")
def new_cluster(broker, clickhouse):
    """`with new_cluster(directory, config, workers=1, **settings) as cluster`."""

    def build(directory, config="", module="turnwatch", **settings):
        addresses = {"kafka": broker.address, "clickhouse": f"{clickhouse.url}_{uuid.uuid4().hex}"}
        cluster = Cluster(directory, config=config, **addresses | settings)
        cluster.module = module
        return cluster

    return build


@pytest.fixture(scope="session", params=["embedded", "cluster"])
def new_server(request):
    """`with new_server(directory, config, **settings) as server`, once in each runtime."""
    if request.param == "cluster":
        return request.getfixturevalue("new_cluster")

    def build(directory, config="", module="turnwatch", **settings):
        server = Server(directory, config, **settings)
        server.module = module
        return server

    return build
