"""ClickHouse's own engine, chdb, as a locked-down child server on loopback."""

from turnwatch_storage.server.parent import READER, LocalServer

__all__ = ["READER", "LocalServer"]
