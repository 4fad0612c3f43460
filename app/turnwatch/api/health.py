"""Probes and metrics. They hold no customer data, and need no token."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from turnwatch.api.bodies import build_response
from turnwatch_streams import metrics

router = APIRouter(tags=["health"])
consumer_router = APIRouter()  # for workers and sinks

_STALL_TIMEOUT_SECONDS = 60


@router.get("/healthz")
async def alive() -> Response:
    return build_response({"status": "alive"})


@router.get("/readyz")
async def ready(request: Request) -> Response:
    """503, with the causes, unless the pipeline is making progress."""
    if problems := request.app.state.health.get_problems():
        return build_response({"status": "not ready", "problems": problems}, 503)
    return build_response({"status": "ready"})


@consumer_router.get("/livez")
async def check_progress(request: Request) -> Response:
    """Unlike `/readyz`, passes while a backlog is being processed: a restart would not help."""
    if (seconds := request.app.state.health.get_stall_seconds()) > _STALL_TIMEOUT_SECONDS:
        problems = [f"no progress for {seconds:.0f} s"]
        return build_response({"status": "stalled", "problems": problems}, 503)
    return build_response({"status": "alive"})


@router.get("/metrics", response_class=Response)
async def prometheus(request: Request) -> Response:
    metrics.LAG.set(request.app.state.health.get_lag())
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
