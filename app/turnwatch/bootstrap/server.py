"""Running a process behind HTTP until a signal stops it."""

import asyncio
import faulthandler
import gc
import signal
import socket
import sys
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Protocol

import uvicorn
import uvloop
from fastapi import FastAPI

from turnwatch.api import create_app, health
from turnwatch.bootstrap.listener import listen
from turnwatch.services.gateway import Gateway
from turnwatch.services.learning.judge import run_judge
from turnwatch.services.learning.late_labels import poll_late_labels
from turnwatch_core import data_dir
from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.settings import Settings
from turnwatch_storage.history import History

_STOP_TIMEOUT_SECONDS = 25
# A full collection traverses every unpacked dialog, which has no cycles, and pauses all threads.
_GC_THRESHOLDS = 1000, 10, 200

BackgroundTask = Callable[[Gateway, str], Coroutine[None, None, None]]


class Service(Protocol):
    def running(self) -> AbstractAsyncContextManager[None]: ...

    def get_lag(self) -> float: ...

    def get_stall_seconds(self) -> float: ...

    def get_problems(self) -> list[str]: ...


def serve(
    settings: Settings,
    open_gateway: Callable[[Settings], AbstractContextManager[Gateway]],
    background_task: BackgroundTask | None = None,
) -> None:
    """`background_task` gets the gateway and its URL, and runs for as long as the server."""
    with open_gateway(settings) as gateway, listen(settings.host, settings.port) as listener:
        _run_until_complete(_run_gateway(gateway, listener, background_task))


def serve_probes(
    settings: Settings, name: str, build: Callable[[], Service], listener: socket.socket
) -> None:
    """Run a worker or a sink, with nothing but its health and metrics on HTTP."""

    async def run() -> None:
        service = build()
        server = _build_server(create_probe_app(service))
        async with service.running():
            url = settings.get_api_url(listener.getsockname()[1])
            print(f"The {name} is running. Health: {url}/readyz", flush=True)
            try:
                await server.serve([listener])
            finally:  # everything is safe in Kafka, and a process that lingers is not restarted
                faulthandler.dump_traceback_later(_STOP_TIMEOUT_SECONDS, exit=True)

    _run_until_complete(run())


def create_probe_app(service: Service) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.include_router(health.router)
    app.include_router(health.consumer_router)
    app.state.health = service
    return app


async def _run_gateway(
    gateway: Gateway, listener: socket.socket, background_task: BackgroundTask | None
) -> None:
    app = create_app(gateway, is_stopping=lambda: server.should_exit)
    server: uvicorn.Server = _build_server(app)
    url = gateway.settings.get_api_url(listener.getsockname()[1])
    if not gateway.settings.kafka:  # for the commands, whatever --port was
        data_dir.write_private_file(gateway.settings.data_dir / "url", url + "\n")
    async with gateway.runtime.running(), gateway.sections.running(), asyncio.TaskGroup() as group:
        print(f"Turnwatch is running. Console: {_describe_console(gateway, url)}", flush=True)
        history = History(gateway.queries.database)
        lease_seconds = gateway.settings.routing.lease_seconds
        tasks = [group.create_task(poll_late_labels(history, gateway.runtime, lease_seconds))]
        if judge := gateway.settings.judge:
            tasks.append(group.create_task(run_judge(gateway, judge)))
        tasks.append(group.create_task(app.state.otlp.expire_periodically()))
        if background_task:
            tasks.append(group.create_task(background_task(gateway, url)))
        await server.serve([listener])
        for task in tasks:
            task.cancel()
        await app.state.otlp.flush()


def _describe_console(gateway: Gateway, url: str) -> str:
    """A generated token goes only to a terminal: any other output may be a log."""
    if gateway.settings.api_token:
        return f"{url}/"
    if sys.stdout.isatty():
        return f"{url}/#token={gateway.api_token}"
    return f"{url}/\nThe admin token is in {gateway.settings.data_dir.absolute() / 'token'}"


def _build_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        access_log=False,  # paths hold dialog ids before they are hashed
        lifespan="off",
        server_header=False,
        timeout_graceful_shutdown=2,
        timeout_keep_alive=75,  # longer than clients and proxies, or we close as they send
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again when it is done, which would cut our own shutdown short.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    return server


def _run_until_complete(main: Coroutine[None, None, None]) -> None:
    gc.freeze()  # or every full collection traverses the libraries' objects
    gc.set_threshold(*_GC_THRESHOLDS)
    sys.setswitchinterval(0.0005)  # the scorer releases the GIL many times in a batch
    try:
        uvloop.run(main)
    except* (InputError, UnavailableError) as failures:  # these get a message, not a traceback
        cause: BaseException = failures
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        raise cause from None
