"""The client for bots written in Python."""

from turnwatch.client.client import Client, Decision

__all__ = ["Client", "Decision"]
