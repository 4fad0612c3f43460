import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

from tests.support.receiver import Receiver
from turnwatch_storage.database import Database
from turnwatch_storage.schema import migrate
from turnwatch_storage.server import LocalServer

pytest_plugins = ["tests.support.cluster"]

os.environ["OMP_NUM_THREADS"] = "1"  # spinning threads crawl beside the servers under test

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def clickhouse(tmp_path_factory):
    with LocalServer(tmp_path_factory.mktemp("clickhouse")) as server:
        yield server


@pytest.fixture
def clickhouse_url(clickhouse):
    """The address of a database that does not exist yet."""
    return f"{clickhouse.url}_{uuid.uuid4().hex}"


@pytest.fixture
def database(clickhouse_url):
    database = Database(clickhouse_url)
    migrate(database, retention_days=90)
    return database


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def anyio_backend():
    return "asyncio"
