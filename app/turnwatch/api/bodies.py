"""Reading and writing JSON with msgspec, which FastAPI does not know."""

from typing import Annotated, TypeVar

import msgspec
from fastapi import HTTPException, Query, Request, Response

from turnwatch_core.events import decode_json, validate
from turnwatch_core.records import Action

MAX_BODY_BYTES = 16 * 2**20
_T = TypeVar("_T")

Limit = Annotated[int, Query(ge=1, le=100_000)]


async def read_body(request: Request, limit: int = MAX_BODY_BYTES) -> bytes:
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(415, "compressed bodies are not accepted")
    return await read_raw_body(request, limit)


async def read_raw_body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"the body is larger than {limit // 2**20} MiB")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)


async def read_struct(request: Request, struct_type: type[_T], **overrides: object) -> _T:
    """The body, with the `overrides`, as a `struct_type`. No body is an empty object."""
    return validate(await read_fields(request) | overrides, struct_type)


async def read_fields(request: Request) -> dict[str, object]:
    return validate(decode_json(await read_body(request) or b"{}"), dict[str, object])


def build_response(value: object, status: int = 200) -> Response:
    headers = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def build_action_response(action: Action) -> Response:
    if action.refusal:
        raise HTTPException(409, action.refusal)
    return build_response(action)
