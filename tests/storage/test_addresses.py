"""ClickHouse addresses: TLS and load balancers, as a proxy in front of real servers."""

import asyncio
import itertools
import ssl
from urllib.parse import urlsplit

import pytest

from tests.support.certificates import create_self_signed_certificate
from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_storage.database import Database
from turnwatch_storage.server import LocalServer


def call_through_proxy(operation, servers, ssl_context=None):
    """`operation` gets the port of a proxy that takes the servers in turn."""
    ports = itertools.cycle(server.port for server in servers)

    async def pipe(reader, writer):
        while data := await reader.read(2**16):
            writer.write(data)
        writer.close()

    async def relay(reader, writer):
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", next(ports))
        await asyncio.gather(pipe(reader, upstream_writer), pipe(upstream_reader, writer))

    async def run():
        async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=ssl_context) as proxy:
            return await asyncio.to_thread(operation, proxy.sockets[0].getsockname()[1])

    return asyncio.run(run())


def select_one(clickhouse, identity, host, query):
    login = f"turnwatch:{urlsplit(clickhouse.url).password}"
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(identity)

    def select(port):
        return Database(f"clickhouses://{login}@{host}:{port}/system?{query}").execute("SELECT 1")

    return call_through_proxy(select, [clickhouse], context)


def test_only_a_trusted_certificate_for_that_very_host_is_accepted(clickhouse, tmp_path):
    certificate, identity = create_self_signed_certificate(tmp_path)
    ca_option = f"ca_certs={certificate}"
    assert select_one(clickhouse, identity, "127.0.0.1", ca_option) == [(1,)]
    with pytest.raises(UnavailableError, match="certificate"):
        select_one(clickhouse, identity, "127.0.0.1", "")
    with pytest.raises(UnavailableError, match="mismatch"):
        select_one(clickhouse, identity, "127.0.0.1", f"{ca_option}&server_hostname=other.test")


def test_a_load_balancer_over_several_servers_is_refused(clickhouse, clickhouse_url, tmp_path):
    def create_database(port):
        Database(clickhouse_url.replace(f":{clickhouse.port}/", f":{port}/")).create()

    (tmp_path / "password").write_text(urlsplit(clickhouse.url).password)
    with LocalServer(tmp_path) as other, pytest.raises(InputError, match="several servers"):
        call_through_proxy(create_database, [clickhouse, other])
    call_through_proxy(create_database, [clickhouse])


def test_timeouts_in_the_address_override_the_defaults(clickhouse_url):
    Database(clickhouse_url).create()
    with pytest.raises(UnavailableError):
        Database(f"{clickhouse_url}?send_receive_timeout=0.05").execute("SELECT sleep(1)")
