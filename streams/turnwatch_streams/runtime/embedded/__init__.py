"""The whole pipeline in one process, behind a journal that survives a kill."""

from turnwatch_streams.runtime.embedded.runtime import EmbeddedRuntime

__all__ = ["EmbeddedRuntime"]
