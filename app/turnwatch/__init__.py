"""Turnwatch: live risk scores and handoffs for chatbot and IVR dialogs."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turnwatch.client import Client, Decision
    from turnwatch.notebook import load_model

__all__ = ["Client", "Decision", "load_model"]

_MODULES = {"Client": "client", "Decision": "client", "load_model": "notebook"}


def __getattr__(name: str) -> object:
    """Lazy, so that a bot which only needs the client never loads a model's libraries."""
    if name not in _MODULES:
        raise AttributeError(f"module 'turnwatch' has no attribute {name!r}")
    return getattr(import_module(f"turnwatch.{_MODULES[name]}"), name)
