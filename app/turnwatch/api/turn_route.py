"""The routes that a bot calls for every turn, without FastAPI's dependency resolution."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute

from turnwatch.api.access import BEARER, SENDER_REQUIREMENT


class TurnRoute(APIRoute):
    """Its endpoint takes a `BotSender`, the request and an `IdempotencyKey`, in that order."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        default_handler = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            if request.scope["query_string"]:  # the app's own dependency rejects its parameters
                return await default_handler(request)
            caller = await SENDER_REQUIREMENT(request, await BEARER(request))
            idempotency_key = request.headers.get("idempotency-key")
            response: Response = await self.endpoint(caller, request, idempotency_key)
            return response

        return handle_request
