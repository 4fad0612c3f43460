"""The supervisor console's backend. Storage supplies the past state, and the feed the changes."""

from turnwatch.api.console.routes import router
from turnwatch.api.console.stream import SharedLiveState

__all__ = ["SharedLiveState", "router"]
