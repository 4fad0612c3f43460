"""deploy/clickhouse/users.xml, loaded by a real ClickHouse."""

import re
import time
from importlib.resources import files
from pathlib import Path
from xml.etree import ElementTree

import pytest
from clickhouse_driver.errors import ServerException

from tests.grafana.plugin import connect_as_reader, expand, extract_queries, get_default_range
from tests.grafana.traffic import run_day
from turnwatch.services.stored_turns import stamp_stored_turns
from turnwatch_core.errors import UnavailableError
from turnwatch_core.events import Turn
from turnwatch_core.records import Erased
from turnwatch_dashboards.grafana.documents import Documents
from turnwatch_storage.database import Database
from turnwatch_storage.models import ModelEntry, ModelStore
from turnwatch_storage.queries import Queries
from turnwatch_storage.schema import migrate
from turnwatch_storage.server import LocalServer
from turnwatch_storage.writer import Writer

USERS = Path(__file__).parents[2] / "deploy/clickhouse/users.xml"
PASSWORDS = {
    "CLICKHOUSE_READER_PASSWORD": "read",
    "CLICKHOUSE_WRITER_PASSWORD": "write",
    "CLICKHOUSE_WORKER_PASSWORD": "work",
}


def build_deployed_server(directory):
    """The embedded server with the deployment's users, and the `default` that it needs to start."""
    server = LocalServer(directory)
    embedded = (files("turnwatch_storage.server") / "users.xml").read_text()
    default = re.search(r"<default>.*</default>", embedded, re.DOTALL)[0]
    (directory / "users.d").mkdir()
    (directory / "users.d/1.xml").write_text('<clickhouse><users replace="replace"/></clickhouse>')
    (directory / "users.d/2.xml").write_text(USERS.read_text())
    (directory / "users.d/3.xml").write_text(f"<clickhouse><users>{default}</users></clickhouse>")
    server.reader_password, server.url = "read", re.sub(r":[^:]+@", ":write@", server.url)
    return server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, password in PASSWORDS.items():
            patch.setenv(name, password)
        with build_deployed_server(tmp_path_factory.mktemp("users")) as server:
            migrate(Database(server.url), retention_days=30)
            run_day(Database(server.url), time.time())
            yield server


@pytest.mark.parametrize("unset", PASSWORDS)
def test_an_unset_password_stops_the_server(tmp_path, monkeypatch, unset):
    for name, password in PASSWORDS.items():
        monkeypatch.setenv(name, password)
    monkeypatch.delenv(unset)
    with (
        pytest.raises(UnavailableError, match="authentication type"),
        build_deployed_server(tmp_path),
    ):
        pass


def test_the_writer_can_do_its_work_and_no_more(server):
    database = Database(server.url)
    api = Queries(database, idle_seconds=900)
    Writer(database).write([Erased("happy", api.get_dialog("happy").episode)])
    assert api.get_dialog("happy") is None
    with pytest.raises(UnavailableError, match="Not enough privileges"):
        database.execute("CREATE DATABASE other")


def test_a_worker_can_fetch_a_model_and_look_up_turns_and_no_more(server):
    ModelStore(Database(server.url)).put_model(
        ModelEntry("v2", "digest", 0, "ann", 0.5), b"weights"
    )
    worker = Database(server.url.replace("turnwatch:write@", "worker:work@"))
    assert ModelStore(worker).get_archive("digest") == b"weights"
    [fields] = Database(server.url).execute(
        "SELECT dialog_id, role, text, turn_id FROM turns LIMIT 1"
    )
    stamp_stored_turns(worker, [turn := Turn(*fields, history=True)])
    assert turn.stamps.stored_episode
    for sql in (
        "SELECT customer_id FROM turns",
        "SELECT * FROM handoffs",
        "TRUNCATE TABLE model_pieces",
    ):
        with pytest.raises(UnavailableError, match="Not enough privileges"):
            worker.execute(sql)


def test_the_reader_can_run_every_panel(server):
    client = connect_as_reader(server)
    for dashboard in Documents().build_dashboards():
        for sql in extract_queries(dashboard).values():
            span = get_default_range(dashboard, time.time())
            assert client.execute(expand(sql, *span, bot="*", dialog="second"))


@pytest.mark.parametrize(
    "sql",
    [
        "TRUNCATE TABLE turns",
        "SELECT * FROM file('users.xml', LineAsString)",
        "SELECT 1 SETTINGS readonly = 0",
        "SELECT 1 SETTINGS max_execution_time = 0",
    ],
)
def test_the_reader_can_do_nothing_else(server, sql):
    with pytest.raises(ServerException, match=r"privileges|readonly|shouldn't be less"):
        connect_as_reader(server).execute(sql)


def test_the_sql_script_parses_and_grants_the_same(server):
    """The embedded engine cannot store SQL users, so the script is not executed."""
    script = re.sub(r"\w+_PASSWORD", "'password'", USERS.with_suffix(".sql").read_text())
    statements = list(filter(str.strip, script.split(";\n")))
    for statement in statements:
        assert Database(server.url).execute("SELECT formatQuery(%(sql)s)", {"sql": statement})
    users = ElementTree.parse(USERS).find("users")
    expected = {f"{query.text} TO {user.tag}" for user in users for query in user.iter("query")}
    assert {statement for statement in statements if statement.startswith("GRANT")} == expected
