"""Every refusal is `{"detail": "<the cause>"}`."""

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from turnwatch.api.bodies import build_response
from turnwatch.api.refusals import RefusalLog
from turnwatch_core.errors import ForbiddenBotError, InputError, OverloadedError, UnavailableError
from turnwatch_streams import metrics


def install_handlers(app: FastAPI) -> None:
    refusal_log = app.state.refusal_log = RefusalLog()

    @app.exception_handler(HTTPException)
    async def handle_http_error(request: Request, error: HTTPException) -> Response:
        refusal_log.record_refusal(request, error.status_code, error.detail)
        return await http_exception_handler(request, error)

    @app.exception_handler(InputError)
    async def handle_input_error(request: Request, error: InputError) -> Response:
        refusal_log.record_refusal(request, 422, str(error))
        metrics.REJECTED.labels("invalid").inc()
        return build_response({"detail": str(error)}, 422)

    @app.exception_handler(ForbiddenBotError)
    async def handle_forbidden_bot(request: Request, error: ForbiddenBotError) -> Response:
        return await handle_http_error(request, HTTPException(403, str(error)))

    @app.exception_handler(RequestValidationError)
    async def handle_invalid_parameter(request: Request, error: RequestValidationError) -> Response:
        problems = (
            f"parameter `{detail['loc'][-1]}`: {detail['msg']}" for detail in error.errors()
        )
        return await handle_input_error(request, InputError("; ".join(problems)))

    @app.exception_handler(ClientDisconnect)
    async def handle_disconnect(request: Request, _: ClientDisconnect) -> Response:
        return await handle_input_error(request, InputError("the body was cut short"))

    @app.exception_handler(UnavailableError)
    async def handle_unavailable(request: Request, error: UnavailableError) -> Response:
        overloaded = isinstance(error, OverloadedError)
        metrics.REJECTED.labels("overloaded" if overloaded else "unavailable").inc()
        response = build_response({"detail": str(error)}, 429 if overloaded else 503)
        refusal_log.record_refusal(request, response.status_code, str(error))
        response.headers["retry-after"] = "1"
        return response
