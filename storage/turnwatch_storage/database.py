"""Connections to ClickHouse, embedded or outside."""

import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from copy import copy
from typing import Any, TypeVar
from urllib.parse import parse_qs, urlsplit

import msgspec
from clickhouse_driver import Client, errors

from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_storage.bot_filters import build_table_filters

_T = TypeVar("_T")
_DEFAULT_DATABASE = "turnwatch"
_DEFAULT_TIMEOUTS = "connect_timeout=3&send_receive_timeout=60"
_PROBE_CONNECTIONS = 8
_CHUNK_ROWS = 256
_SETTINGS = {
    "async_insert": 0,  # batches are formed here; the server's own would only add delay
    "input_format_skip_unknown_fields": 1,
    "output_format_json_quote_64bit_integers": 0,
    "log_queries": 0,
    "select_sequential_consistency": 1,  # on ClickHouse Cloud, see what other replicas have written
}
# The errors that a row's values cause, and that no retry can cure. Everything else, from a lost
# connection to a missing grant, ends with the outage or can be repaired by an operator.
_DATA_ERRORS = {
    6: "CANNOT_PARSE_TEXT",
    25: "CANNOT_PARSE_ESCAPE_SEQUENCE",
    26: "CANNOT_PARSE_QUOTED_STRING",
    27: "CANNOT_PARSE_INPUT_ASSERTION_FAILED",
    38: "CANNOT_PARSE_DATE",
    41: "CANNOT_PARSE_DATETIME",
    53: "TYPE_MISMATCH",
    69: "ARGUMENT_OUT_OF_BOUND",
    70: "CANNOT_CONVERT_TYPE",
    72: "CANNOT_PARSE_NUMBER",
    117: "INCORRECT_DATA",
    130: "CANNOT_READ_ARRAY_FROM_TEXT",
    131: "TOO_LARGE_STRING_SIZE",
    321: "VALUE_IS_OUT_OF_RANGE_OF_DATA_TYPE",
    349: "CANNOT_INSERT_NULL_IN_ORDINARY_COLUMN",
    407: "DECIMAL_OVERFLOW",
    467: "CANNOT_PARSE_BOOL",
    469: "VIOLATED_CONSTRAINT",
}
_FAILED_COLUMN = re.compile(r"\(while reading the value of key (\w+)\)")


class RejectedRowError(InputError):
    """An insert holds a row that ClickHouse will never accept. The message quotes no value."""


class Database:
    """Safe to share between threads: each gets a connection of its own."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            self.address = f"{parts.hostname}:{parts.port or 'default port'}"
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("clickhouse", "clickhouses") or not parts.hostname:
            raise InputError(
                "the ClickHouse address must look like "
                "clickhouse://user:password@host:9000/database (clickhouses:// for TLS)"
            )
        self.name = parts.path.strip("/") or _DEFAULT_DATABASE
        query = "&".join(filter(None, [parts.query, _DEFAULT_TIMEOUTS]))  # the first value counts
        self._url = parts._replace(path=f"/{self.name}", query=query)
        self._local = threading.local()
        self._settings: Mapping[str, object] = _SETTINGS
        self.bot_ids: Set[str] | None = None  # None: it reads every bot's rows

    def limit_to_bots(self, bot_ids: Set[str]) -> "Database":
        """A view of this database, on the same connections, without other bots' rows."""
        limited = copy(self)
        limited.bot_ids = bot_ids = bot_ids if self.bot_ids is None else bot_ids & self.bot_ids
        limited._settings = {**_SETTINGS, "additional_table_filters": build_table_filters(bot_ids)}
        return limited

    def execute(self, sql: str, parameters: Mapping[str, Any] | Sequence[Any] | None = None) -> Any:
        if not hasattr(self._local, "client"):
            self._local.client = Client.from_url(self._url.geturl())
        return self._execute_on(self._local.client, sql, parameters)

    def select(self, row_type: type[_T], sql: str, **parameters: Any) -> list[_T]:
        """Each row as a `row_type`, matched by column name."""
        rows = self.execute(f"SELECT formatRow('JSONEachRow', *) FROM ({sql})", parameters or None)
        decode = msgspec.json.Decoder(row_type).decode
        return [decode(row) for (row,) in rows]

    def read_chunks(self, sql: str) -> Iterator[list[Any]]:
        """The rows as they arrive, on a connection of its own."""
        with self._translate_errors(), Client.from_url(self._url.geturl()) as client:
            yield from client.execute_iter(sql, settings=self._settings, chunk_size=_CHUNK_ROWS)

    def insert(self, table: str, rows: Iterable[object]) -> None:
        """Fields go to the columns of the same name; the server parses them faster than we can."""
        lines = msgspec.json.Encoder().encode_lines(rows).decode()
        # By default, a batch that spans over 100 partitions would fail on every retry.
        settings = "max_partitions_per_insert_block = 0"
        try:
            self.execute(f"INSERT INTO {table} SETTINGS {settings} FORMAT JSONEachRow\n{lines}")
        except UnavailableError as error:
            cause = error.__cause__
            if not isinstance(cause, errors.ServerException) or cause.code not in _DATA_ERRORS:
                raise
            column = _FAILED_COLUMN.search(cause.message)
            target = f"{table}.{column[1]}" if column else table
            raise RejectedRowError(
                f"ClickHouse rejected a value for {target}: {_DATA_ERRORS[cause.code]}"
            ) from None

    def create(self) -> None:
        self.check_single_server()
        with self._connect_to_system() as client:
            exists = "SELECT 1 FROM databases WHERE name = %(name)s"
            if not self._execute_on(client, exists, {"name": self.name}):
                quoted = self.name.replace("\\", "\\\\").replace("`", "\\`")
                self._execute_on(client, f"CREATE DATABASE IF NOT EXISTS `{quoted}`", None)

    def check_single_server(self) -> None:
        """Only ClickHouse Cloud replicates these tables. Elsewhere each server would get a part."""
        sql = """
            SELECT toString(serverUUID()), hostName(), tcpPort(), getSetting('cloud_mode')
        """
        servers = set()
        for _ in range(_PROBE_CONNECTIONS):
            with self._connect_to_system() as client:
                [(*server, is_cloud)] = self._execute_on(client, sql, None)
            if is_cloud:
                return
            servers.add(tuple(server))
        if len(servers) > 1 or "alt_hosts" in parse_qs(self._url.query):
            raise InputError(
                f"the ClickHouse address {self.address} leads to several servers, and Turnwatch's "
                "tables are not replicated: name one server, or use ClickHouse Cloud"
            )

    def _connect_to_system(self) -> Client:
        return Client.from_url(self._url._replace(path="/system").geturl())

    def _execute_on(self, client: Client, sql: str, parameters: object) -> Any:
        with self._translate_errors():
            return client.execute(sql, parameters, settings=self._settings)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (errors.Error, OSError, EOFError) as error:
            cause = " ".join(str(error).partition("Stack trace")[0].split())[:400]
            raise UnavailableError(f"ClickHouse at {self.address}: {cause}") from error
