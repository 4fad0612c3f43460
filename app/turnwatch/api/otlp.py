"""OTLP over HTTP. Responses, errors included, follow that protocol and not the rest of the API."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.routing import APIRoute

from turnwatch.api.access import BotSender
from turnwatch.api.bodies import read_raw_body
from turnwatch.services.otlp import OtlpReceiver
from turnwatch_core.errors import InputError, OverloadedError, UnavailableError
from turnwatch_streams import metrics
from turnwatch_streams.otlp import wire
from turnwatch_streams.otlp.assembler import Assembled
from turnwatch_streams.otlp.diagnoses import DIAGNOSES

MAX_BODY_BYTES = 64 * 2**20  # also once decompressed; each of a batch's 512 spans has a history

_BODY_SCHEMAS = {
    wire.PROTOBUF: {"schema": {"type": "string", "format": "binary"}},
    wire.JSON: {"schema": {"type": "object"}},
}
_OPENAPI = {"requestBody": {"required": True, "content": _BODY_SCHEMAS}}


class OtlpRoute(APIRoute):
    """Answers an error with a `google.rpc.Status`. Exporters retry after 429 and 503."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()

        async def handle_errors(request: Request) -> Response:
            try:
                return await handle_request(request)
            except HTTPException as error:
                status, message, headers = error.status_code, error.detail, error.headers
            except InputError as error:
                metrics.REJECTED.labels("invalid").inc()
                status, message, headers = 400, str(error), None
            except UnavailableError as error:
                is_overloaded = isinstance(error, OverloadedError)
                metrics.REJECTED.labels("overloaded" if is_overloaded else "unavailable").inc()
                status = 429 if is_overloaded else 503
                message, headers = str(error), {"retry-after": "1"}
            is_protobuf = _get_content_type(request) == wire.PROTOBUF
            content_type = wire.PROTOBUF if is_protobuf else wire.JSON
            return Response(wire.encode_error(message, content_type), status, headers, content_type)

        return handle_errors


router = APIRouter(tags=["opentelemetry"], route_class=OtlpRoute)


@router.post("/v1/traces", openapi_extra=_OPENAPI)
async def export_traces(caller: BotSender, request: Request) -> Response:
    """An `ExportTraceServiceRequest`. Model and tool calls become turns."""
    receiver: OtlpReceiver = request.app.state.otlp
    content_type = _get_content_type(request)
    assembled = await receiver.receive_spans(await _read_export(request), content_type, caller.bots)
    body = wire.encode_trace_response(*_describe_problems(assembled), content_type)
    return Response(body, media_type=content_type)


@router.post("/v1/logs", openapi_extra=_OPENAPI)
async def export_logs(caller: BotSender, request: Request) -> Response:
    """An `ExportLogsServiceRequest`. GenAI events supply the messages of traced model calls."""
    receiver: OtlpReceiver = request.app.state.otlp
    content_type = _get_content_type(request)
    assembled = await receiver.receive_log_records(
        await _read_export(request), content_type, caller.bots
    )
    body = wire.encode_logs_response(*_describe_problems(assembled), content_type)
    return Response(body, media_type=content_type)


def _get_content_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def _read_export(request: Request) -> bytes:
    if _get_content_type(request) not in _BODY_SCHEMAS:
        raise HTTPException(415, f"Content-Type must be {wire.PROTOBUF} or {wire.JSON}")
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise HTTPException(415, "Content-Encoding must be gzip, deflate or absent")
    body = await read_raw_body(request, MAX_BODY_BYTES)
    return body if encoding == "identity" else await asyncio.to_thread(_decompress, body, encoding)


def _decompress(body: bytes, encoding: str) -> bytes:
    try:
        if encoding == "gzip":
            data = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
        else:
            data = zlib.decompressobj().decompress(body, MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise InputError(f"the body is not valid {encoding}") from None
    if len(data) > MAX_BODY_BYTES:
        raise HTTPException(413, f"the decompressed body is over {MAX_BODY_BYTES // 2**20} MiB")
    return data


def _describe_problems(assembled: Assembled) -> tuple[int, str]:
    kinds = {problem.kind for problem in (*assembled.rejected, *assembled.suspected)}
    message = " ".join(". ".join(DIAGNOSES[kind]) for kind in sorted(kinds))
    return assembled.rejected.total(), message
