"""The fault suite: `python -m tests.cluster.faults`. A short run of it is among the tests."""

import argparse
import itertools
import logging
import os
import random
import signal
import sys
import tempfile
import time
import uuid
from collections import Counter
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from kafka.admin import ConfigResource, KafkaAdminClient

from tests.cluster import customers, traffic
from tests.support.cluster import Cluster, Service
from tests.support.receiver import Receiver
from tests.support.scorer import ScriptedScorer
from tests.support.server import wait_until
from tools.broker import start_brokers
from turnwatch.bootstrap import wiring
from turnwatch_core.errors import UnavailableError
from turnwatch_core.settings import Settings
from turnwatch_storage.database import Database
from turnwatch_storage.server import LocalServer
from turnwatch_streams.runtime.cluster.admin import Admin
from turnwatch_streams.runtime.cluster.consumer import SESSION_SECONDS
from turnwatch_streams.runtime.cluster.topics import Topics

_OFFSETS_TOPIC = "__consumer_offsets"
CONFIG = """
route_deadline_seconds = 30
[policy]
mode = "live"
[routing]
storm_per_minute = 1000000
lease_seconds = 86400  # so that no outage turns a repeated request into a new need
"""


class Faults:
    """Each method in `ALL` breaks something and repairs it, while the senders carry on."""

    ALL = (
        "kill_worker",
        "freeze_worker",
        "send_duplicates",
        "kill_sink",
        "kill_broker",
        "worker_joins_and_another_dies",
        "send_malformed",
        "kill_gateway",
        "stop_clickhouse",
        "worker_leaves",
        "restart_broker",
        "kill_all_workers",
        "fail_receiver",
        "kill_group_coordinator",
        "slow_receiver",
        "kill_all_brokers",
    )

    def __init__(self, cluster, brokers, clickhouse, receiver, senders, seed, outage_seconds):
        self.takeover_seconds, self.failover_seconds = [], []
        self.malformed = 0
        self._cluster = cluster
        self._brokers = brokers
        self._receiver = receiver
        self._clickhouse = clickhouse
        self._senders = senders
        self._random = random.Random(seed)
        self._outage_seconds = outage_seconds
        topics = Topics(cluster.build_kafka_settings())
        self._probes = {topics.get_partition(f"probe-{n}"): f"probe-{n}" for n in range(100)}

    def inject(self, name):
        self._cluster.wait_until_ready()
        time.sleep(self._random.uniform(0, 5))  # anywhere between two checkpoints
        getattr(self, name)()

    def kill_worker(self):
        worker = self._random.choice(self._cluster.workers)
        worker.kill()
        killed = time.monotonic()
        self._wait_for_scores()
        self.takeover_seconds.append(time.monotonic() - killed)
        worker.start()

    def kill_all_workers(self):
        for worker in self._cluster.workers:
            worker.kill()
        for worker in self._cluster.workers:
            worker.start()

    def freeze_worker(self):
        """It wakes when its successor has scored, and has had time to checkpoint."""
        worker = self._random.choice(self._cluster.workers)
        worker.process.send_signal(signal.SIGSTOP)
        try:
            time.sleep(SESSION_SECONDS)
            self._wait_for_scores()
            time.sleep(6)
        finally:
            worker.process.send_signal(signal.SIGCONT)

    def worker_leaves(self):
        worker = self._random.choice(self._cluster.workers)
        assert worker.stop() == 0
        self._wait_for_scores()
        worker.start()

    def worker_joins_and_another_dies(self):
        """The death falls in or near the rebalance."""
        workers = self._cluster.workers
        dying = workers.pop(self._random.randrange(len(workers)))
        workers.append(Service(self._cluster, "worker", f"worker-{time.time():.0f}").start())
        try:
            wait_until(lambda: "is running" in workers[-1].log.read_text(), 240)
            time.sleep(self._random.uniform(1, 3))
        finally:
            dying.kill()

    def kill_sink(self):
        self._cluster.sink.kill()
        self._cluster.sink.start()

    def kill_gateway(self):
        self._cluster.process.kill()
        self._cluster.process.wait()
        self._cluster.start_gateway()

    def restart_broker(self):
        self._restart_broker(self._random.choice(self._brokers), signal.SIGTERM)

    def kill_broker(self):
        self._restart_broker(self._random.choice(self._brokers), signal.SIGKILL)

    def kill_group_coordinator(self):
        """The offsets topic has one partition, whose leader coordinates every group."""
        with Admin(self._cluster.build_kafka_settings()) as admin:
            [[partition]] = admin.describe_topics([_OFFSETS_TOPIC]).values()
        self._restart_broker(self._brokers[partition["leader_id"] - 1], signal.SIGKILL)

    def kill_all_brokers(self):
        for broker in self._brokers:
            broker.stop(signal.SIGKILL)
        for broker in self._brokers:
            broker.spawn_process()
        for broker in self._brokers:
            broker.wait_until_started()
        wait_until(self._are_replicas_in_sync, 240)

    def fail_receiver(self):
        """The workers die meanwhile, so the pending deliveries must come from a checkpoint."""
        self._receiver.status = 503
        time.sleep(self._outage_seconds / 3)
        self.kill_all_workers()
        self._cluster.wait_until_ready()
        self._receiver.status = 204

    def slow_receiver(self):
        self._receiver.delay_seconds = self._outage_seconds / 2
        time.sleep(self._receiver.delay_seconds)
        self._receiver.delay_seconds = 0

    def stop_clickhouse(self):
        self._clickhouse.__exit__()
        back_at = time.monotonic() + self._outage_seconds
        try:
            wait_until(
                lambda: any("ClickHouse" in problem for problem in self._cluster.get_problems())
            )
            self._wait_for_scores()
            time.sleep(max(0, back_at - time.monotonic()))
        finally:
            self._clickhouse.__enter__()

    def send_duplicates(self):
        for sender in self._senders:
            for batch in self._random.choices(
                wait_until(lambda bound_sender=sender: bound_sender.sent[-100:]), k=10
            ):
                sender.send(batch)

    def send_malformed(self):
        records = [b"{", b"\xff\xfe", b"", b"7", {"role": "user"}, {"dialog_id": "x", "role": 1}]
        self._cluster.produce(*records)
        for log in ("dialogs", "coordinator"):
            self._cluster.produce(b"not ours", topic=f"{self._cluster.prefix}.{log}")
        self.malformed += len(records) + 2

    def _restart_broker(self, broker, signal_number):
        """With replicas, the pipeline must recover while the broker is still down."""
        broker.stop(signal_number)
        stopped_at = time.monotonic()
        if len(self._brokers) > 2:
            self._wait_for_scores()
            self._cluster.wait_until_ready()
            self.failover_seconds.append(time.monotonic() - stopped_at)
        broker.start()
        wait_until(self._are_replicas_in_sync, 240)

    def _are_replicas_in_sync(self):
        with suppress(UnavailableError), Admin(self._cluster.build_kafka_settings()) as admin:
            names = [_OFFSETS_TOPIC, *admin.topics.layouts]
            found = admin.describe_topics(names)
            return len(found) == len(names) and all(
                len(partition["isr_nodes"]) == len(self._brokers)
                for partition in itertools.chain(*found.values())
            )

    def _wait_for_scores(self):
        """Until a new turn has been scored on every partition."""
        for dialog_id in self._probes.values():
            wait_until(partial(self._is_scored, dialog_id), 120)

    def _is_scored(self, dialog_id):
        """Without a new `turn_id`, a probe within 40 s of the last is a retry, and has no risk."""
        turn = {"dialog_id": dialog_id, "role": "bot", "text": "One moment, please."}
        turn["turn_id"] = uuid.uuid4().hex
        return self._cluster.http.post("/v1/route", json=turn).json().get("risk") is not None


def run_faults(directory, brokers, names, *, turns, rate, seed, scripted, outage_seconds=30):
    """Inject the named faults, and go on until there are enough turns.

    Returns the comparison of the scores, the count of deliveries, and the `Faults`.
    """
    addresses = ",".join(broker.address for broker in brokers)
    with LocalServer(directory / "clickhouse") as clickhouse, Receiver() as receiver:
        cluster = Cluster(directory, addresses, clickhouse.url, CONFIG + receiver.config, workers=2)
        cluster.module = "tests.support.scripted" if scripted else "turnwatch"
        with cluster:
            _compact_eagerly(cluster)
            senders = traffic.build_senders(cluster, seed, rate)
            requesters = [customers.Requester(sender) for sender in senders]
            faults = Faults(cluster, brokers, clickhouse, receiver, senders, seed, outage_seconds)
            for sender in senders + requesters:
                sender.start()
            for number, name in enumerate(names, 1):
                sent, load = sum(sender.turns for sender in senders), os.getloadavg()[0]
                print(f"{number:3} {name} after {sent:,} turns, load {load:.1f}", flush=True)
                faults.inject(name)
            wait_until(lambda: sum(sender.turns for sender in senders) >= turns, 3600)
            dialog_ids = customers.finish_requests(requesters, receiver)
            dialogs = _finish_traffic(cluster, senders)
            settings = Settings(policy={"mode": "live"})
            scorer = ScriptedScorer() if scripted else wiring.build_scorer(settings)
            dead_letter_count = Database(clickhouse.url).execute(
                "SELECT count() FROM dead_letters FINAL"
            )
            assert dead_letter_count == [(faults.malformed,)]
            comparison = traffic.compare_results(cluster, dialogs, scorer, settings)
            return comparison, customers.count_deliveries(dialog_ids, receiver), faults


def _compact_eagerly(cluster):
    """So that workers recover from changelogs as they are after hours."""
    config = {"segment.ms": "10000", "delete.retention.ms": "10000"}
    names = [f"{cluster.prefix}.{log}-changelog" for log in ("dialogs", "coordinator")]
    with closing(KafkaAdminClient(bootstrap_servers=cluster.settings["kafka"])) as admin:
        resources = [ConfigResource("topic", name, config) for name in names]
        assert admin.alter_configs(resources) == {"topic": dict.fromkeys(names, "OK")}


def _finish_traffic(cluster, senders):
    """End every dialog, and wait until each stage has done all that came before."""
    for sender in senders:
        sender.finishing.set()
    for sender in senders:
        sender.join()
    cluster.wait_until_ready()
    for _ in ("forwarder", "step", "coordinator", "sink"):
        cluster.wait_until_processed(time.time())
    return list(itertools.chain(*(sender.dialogs for sender in senders)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=4 * len(Faults.ALL))
    parser.add_argument("--brokers", type=int, choices=(1, 3), default=3)
    parser.add_argument("--outage-seconds", type=int, default=30)
    parser.add_argument("--turns", type=int, default=200_000)
    parser.add_argument("--rate", type=int, default=300, help="turns a second")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=Faults.ALL, default=Faults.ALL)
    parser.add_argument("--scripted", action="store_true", help="no model, so no torch")
    options = vars(parser.parse_args())
    names = list(itertools.islice(itertools.cycle(options.pop("only")), options.pop("faults")))
    random.Random(options["seed"]).shuffle(names)
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # the senders, in each outage
    directory = Path(tempfile.mkdtemp(prefix="turnwatch-faults-"))
    print(f"Logs and data: {directory}")
    with start_brokers(directory / "kafka", options.pop("brokers")) as brokers:
        comparison, deliveries, faults = run_faults(directory, brokers, names, **options)
    print(dict(Counter(names)), comparison, deliveries, sep="\n")
    for subject, times in (
        ("worker", faults.takeover_seconds),
        ("broker", faults.failover_seconds),
    ):
        print(f"Seconds to recover from a lost {subject}:", *(f"{value:.1f}" for value in times))
    is_quick = max(faults.takeover_seconds, default=0) <= 15
    sys.exit(0 if comparison.is_exact and deliveries.is_exact and is_quick else 1)


if __name__ == "__main__":
    main()
