"""The cluster's three kinds of process, assembled."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from turnwatch.bootstrap import server, wiring
from turnwatch.bootstrap.listener import listen
from turnwatch.services.gateway import Gateway
from turnwatch.services.sections import SectionStore, build_sync_inputs
from turnwatch.services.stored_turns import stamp_stored_turns
from turnwatch_core.errors import InputError
from turnwatch_core.records import Record
from turnwatch_core.settings import Settings
from turnwatch_storage.database import Database
from turnwatch_storage.queries import Queries, build_open_dialogs_sql
from turnwatch_storage.schema import migrate
from turnwatch_storage.writer import Writer
from turnwatch_streams.delivery.addressing import add_addressing
from turnwatch_streams.runtime.cluster.admin import Admin
from turnwatch_streams.runtime.cluster.hash_key import load_shared_hash_key
from turnwatch_streams.runtime.cluster.runtime import ClusterRuntime
from turnwatch_streams.runtime.cluster.sink import SinkService
from turnwatch_streams.runtime.cluster.stored_turns import StoredTurnLookup


@contextmanager
def open_cluster_gateway(settings: Settings) -> Iterator[Gateway]:
    if not settings.api_token:
        raise InputError("a cluster needs TURNWATCH_API_TOKEN, the same on every gateway")
    database = build_cluster_database(settings)

    def list_open_ids() -> set[str]:
        dialogs = build_open_dialogs_sql(f"toFloat64(now()) - {settings.idle_seconds}")
        return {
            dialog_id for (dialog_id,) in database.execute(f"SELECT dialog_id FROM ({dialogs})")
        }

    with Admin(settings) as admin:
        admin.create_topics()
        runtime = ClusterRuntime(settings, admin, list_open_ids)
        queries = Queries(database, settings.idle_seconds)
        token = settings.api_token.get_secret_value()
        hash_key, follower = load_shared_hash_key(settings), runtime.follower
        yield Gateway(
            settings,
            runtime,
            queries,
            token,
            hash_key,
            masker=follower.masker,
            follower=follower,
            sections=SectionStore(settings, runtime, database, hash_key),
        )


def run_worker(settings: Settings, port: int) -> None:
    from turnwatch_streams.runtime.cluster.worker import Worker  # only a worker needs Faust

    with Admin(settings) as admin, listen(settings.host, port) as listener:
        admin.create_topics()
        hash_key, destinations = load_shared_hash_key(settings), wiring.build_destinations(settings)
        scorer = wiring.build_scorer(settings)
        url = settings.clickhouse.get_secret_value() if settings.clickhouse else None
        model_loader = wiring.build_model_loader(settings, url)
        destinations.append(wiring.build_notification_destination(settings, url, hash_key))

        def build() -> Worker:
            return Worker(
                settings,
                admin,
                hash_key,
                lambda: wiring.build_step(settings, scorer, hash_key),
                model_loader,
                lambda: wiring.build_coordinator(settings, hash_key),
                add_addressing(destinations, hash_key),
                StoredTurnLookup(partial(stamp_stored_turns, Database(url))) if url else None,
                build_sync_inputs(settings, hash_key, "worker"),
            )

        server.serve_probes(settings, "worker", build, listener)


def run_sink(settings: Settings, port: int) -> None:
    writer = _MigratingWriter(build_cluster_database(settings), settings.retention_days)
    with Admin(settings) as admin:
        admin.create_topics()
    with listen(settings.host, port) as listener:
        server.serve_probes(settings, "sink", lambda: SinkService(settings, writer), listener)


def build_cluster_database(settings: Settings) -> Database:
    """Connects on first use, so that a process can start while ClickHouse is down."""
    if not settings.clickhouse:
        raise InputError(
            "a cluster needs TURNWATCH_CLICKHOUSE, such as "
            "clickhouse://user:password@host:9000/turnwatch"
        )
    return Database(settings.clickhouse.get_secret_value())


class _MigratingWriter:
    def __init__(self, database: Database, retention_days: int) -> None:
        self._database = database
        self._retention_days = retention_days
        self._writer: Writer | None = None

    def write(self, records: Sequence[Record]) -> None:
        if self._writer is None:
            migrate(self._database, self._retention_days)
            self._writer = Writer(self._database)
        self._writer.write(records)
