"""Tokens for SASL OAUTHBEARER, from a command, so that any identity provider can supply them."""

import asyncio
import subprocess
import time
from collections.abc import Sequence
from functools import lru_cache

import aiokafka.abc
import kafka.net.sasl.oauth

_REUSE_SECONDS = 60
_TIMEOUT_SECONDS = 8


class BlockingTokenProvider(kafka.net.sasl.oauth.AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, command: Sequence[str]) -> None:
        self._command = command

    def token(self) -> str:
        return _fetch_token(self._command)


class AsyncTokenProvider(aiokafka.abc.AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, command: Sequence[str]) -> None:
        self._command = command

    async def token(self) -> str:
        return await asyncio.to_thread(_fetch_token, self._command)


def _fetch_token(command: Sequence[str]) -> str:
    return _run_command(tuple(command), time.monotonic() // _REUSE_SECONDS)


@lru_cache(maxsize=1)
def _run_command(command: tuple[str, ...], period: float) -> str:
    """`period` expires the cache. Raises OSError, which both clients retry as a lost connection."""
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise OSError(f"`cluster.sasl_token_command` took over {_TIMEOUT_SECONDS} s") from None
    if result.returncode or not result.stdout.strip():
        raise OSError(
            f"`cluster.sasl_token_command` gave no token (exit status {result.returncode}): "
            f"{result.stderr.strip()[-300:]}"
        )
    return result.stdout.strip()
