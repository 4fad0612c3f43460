"""The coordinator: one fold for the whole deployment, over what no partition can decide."""

from turnwatch_streams.coordinator.machine import Coordinator

__all__ = ["Coordinator"]
