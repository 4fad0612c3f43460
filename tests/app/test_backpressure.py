"""Request bodies in flight are bounded together."""

import asyncio

import httpx
import pytest
from fastapi import FastAPI, Request

from turnwatch.api import backpressure, errors
from turnwatch.api.bodies import read_body


@pytest.mark.anyio
async def test_large_bodies_get_429_while_others_fill_the_limit(monkeypatch):
    monkeypatch.setattr(backpressure, "MAX_IN_FLIGHT_BYTES", 100_000)
    app, held, released = FastAPI(), asyncio.Event(), asyncio.Event()
    app.add_middleware(backpressure.BodyLimiter)
    errors.install_handlers(app)

    @app.post("/")
    async def hold_body(request: Request, hold: bool = False):
        await read_body(request)
        if hold:
            held.set()
            await released.wait()

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://a") as http:

        async def post(byte_count, path="/"):
            return (await http.post(path, content=bytes(byte_count))).status_code

        first = asyncio.create_task(post(200_000, "/?hold=true"))
        await held.wait()
        assert [await post(200_000), await post(1000)] == [429, 200]
        released.set()
        assert [await first, await post(200_000)] == [200, 200]
