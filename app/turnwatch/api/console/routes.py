"""The supervisor console: its files, and the stream that keeps it current."""

import asyncio
from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.sse import EventSourceResponse

from turnwatch.api.access import BotViewer
from turnwatch.api.bodies import build_response
from turnwatch.api.console.stream import stream_updates

# These serve our own page, and are no contract for other programs.
router = APIRouter(include_in_schema=False)

_ROOT = Path(str(files("turnwatch_dashboards") / "console"))
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FILES = {
    path.relative_to(_ROOT).as_posix(): path
    for path in _ROOT.rglob("*")
    if path.suffix in _MEDIA_TYPES
}
_HEADERS = {
    # With Trusted Types, the browser itself refuses to parse any string as markup.
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


@router.get("/")
def get_page() -> Response:
    return get_asset("index.html")


@router.get("/console/{name:path}")
def get_asset(name: str) -> Response:
    if (path := _FILES.get(name)) is None:
        raise HTTPException(404, "no such file")
    return Response(path.read_bytes(), headers=_HEADERS, media_type=_MEDIA_TYPES[path.suffix])


@router.get("/v1/session")
async def get_session(caller: BotViewer) -> Response:
    """Lets the page verify a token before it replaces the stored one."""
    return build_response({"name": caller.name, "role": caller.role})


@router.get("/v1/intake")
async def get_intake(caller: BotViewer, request: Request) -> Response:
    """For an empty list: whether any dialog has ever arrived, and what was refused."""
    sql = "SELECT 1 FROM dialogs LIMIT 1"
    rows = await asyncio.to_thread(caller.gateway.queries.database.execute, sql)
    refusals = request.app.state.refusal_log.list_refusals() if caller.bots is None else []
    return build_response({"has_dialogs": bool(rows), "refusals": refusals})


@router.get("/v1/live")
async def stream_live_state(caller: BotViewer, request: Request) -> Response:
    state = request.app.state
    # As a generator route, FastAPI would queue stale events and drop `no-store`.
    return EventSourceResponse(
        stream_updates(state.live_state, caller, state.is_stopping),
        headers={"cache-control": "no-store", "x-accel-buffering": "no"},
    )
