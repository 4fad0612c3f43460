"""Drift alerts: whether a bot's dialogs are still like those that came before."""

from turnwatch_inference.drift.monitor import Monitor

__all__ = ["Monitor"]
