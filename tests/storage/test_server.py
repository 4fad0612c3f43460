import pytest

from turnwatch_core.errors import UnavailableError
from turnwatch_storage.database import Database
from turnwatch_storage.server import READER


@pytest.mark.parametrize(
    ("user", "sql"),
    [
        ("default", "SELECT * FROM {database}.turns"),
        ("default", "SELECT * FROM file('password')"),
        ("default", "CREATE DATABASE mine"),
        ("writer", "SELECT * FROM file('password')"),
        ("reader", "SELECT * FROM file('password')"),
        ("reader", "DROP TABLE {database}.turns"),
    ],
)
def test_the_embedded_server_is_locked_down(clickhouse, database, user, sql):
    address = f"127.0.0.1:{clickhouse.port}/system"
    urls = {
        "default": f"clickhouse://{address}",
        "reader": f"clickhouse://{READER}:{clickhouse.reader_password}@{address}",
        "writer": clickhouse.url.removesuffix("/turnwatch") + "/system",
    }
    with pytest.raises(UnavailableError, match=r"privileges|readonly"):
        Database(urls[user]).execute(sql.format(database=database.name))


def test_a_wrong_password_is_rejected_and_not_repeated(clickhouse):
    with pytest.raises(UnavailableError, match="Authentication failed") as raised:
        Database(f"clickhouse://turnwatch:hunter2@127.0.0.1:{clickhouse.port}").create()
    assert "hunter2" not in str(raised.value)
