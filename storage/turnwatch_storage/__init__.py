"""ClickHouse: schema, writer, queries and the embedded server."""
