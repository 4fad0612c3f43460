"""A bound on the request bodies that are in memory at once."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnwatch_core.errors import OverloadedError

MAX_IN_FLIGHT_BYTES = 64 * 2**20
_SMALL_BODY_BYTES = 64 * 2**10  # never refused, so that bulk senders cannot shut out live turns


class BodyLimiter:
    """ASGI middleware. A body counts until its response is sent."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._total_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        own_bytes = 0

        async def receive_within_limit() -> Message:
            nonlocal own_bytes
            message = await receive()
            own_bytes += (byte_count := len(message.get("body", b"")))
            self._total_bytes += byte_count
            other_bytes = self._total_bytes - own_bytes
            if own_bytes > _SMALL_BODY_BYTES and other_bytes >= MAX_IN_FLIGHT_BYTES:
                raise OverloadedError(
                    f"other requests in progress hold {other_bytes} bytes, "
                    f"limit={MAX_IN_FLIGHT_BYTES}"
                )
            return message

        try:
            await self._app(scope, receive_within_limit, send)
        finally:
            self._total_bytes -= own_bytes
