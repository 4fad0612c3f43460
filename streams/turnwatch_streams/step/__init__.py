"""The dialog step: events in; scores, dialog status and handoff requests out."""

from turnwatch_streams.step.machine import DialogStep, apply_together

__all__ = ["DialogStep", "apply_together"]
