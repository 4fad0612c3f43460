"""The HTTP API."""

from collections.abc import Callable
from importlib.metadata import version

from fastapi import Depends, FastAPI

from turnwatch.api import (
    alert_examples,
    audit,
    backpressure,
    connectors,
    console,
    dialogs,
    erasure,
    errors,
    events,
    handoffs,
    health,
    history,
    insights,
    models,
    notifications,
    openapi,
    otlp,
    outcomes,
    parameters,
    policy,
    remasking,
    review,
    roster,
    route,
    sections,
    sign_in,
    supervision,
    tokens,
    watch_lists,
)
from turnwatch.services.gateway import Gateway
from turnwatch.services.otlp import OtlpReceiver

_ROUTES = (
    events,
    route,
    connectors,
    otlp,
    supervision,
    audit,
    dialogs,
    history,
    insights,
    handoffs,
    alert_examples,
    roster,
    erasure,
    remasking,
    models,
    outcomes,
    review,
    watch_lists,
    policy,
    sections,
    tokens,
    sign_in,
    notifications,
    health,
    console,
)


def create_app(gateway: Gateway, is_stopping: Callable[[], bool]) -> FastAPI:
    # The interactive pages would load scripts from a CDN; /openapi.json is served.
    app = FastAPI(
        title="Turnwatch",
        version=version("turnwatch"),
        docs_url=None,
        redoc_url=None,
        dependencies=[Depends(parameters.reject_unknown_parameters)],
    )
    app.state.gateway = gateway
    app.state.health = gateway.runtime
    app.state.live_state = console.SharedLiveState(gateway)
    app.state.otlp = OtlpReceiver(gateway)
    app.state.oidc_provider = sign_in.build_provider(gateway.settings)
    app.state.is_stopping = is_stopping  # ends the consoles' streams
    for module in _ROUTES:
        app.include_router(module.router)
    app.add_middleware(backpressure.BodyLimiter)
    errors.install_handlers(app)
    openapi.install_schemas(app)
    return app
