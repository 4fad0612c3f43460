"""How commands reach a running Turnwatch."""

import logging
from typing import Any

import httpx
import msgspec
import tenacity

from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.settings import Settings

log = logging.getLogger(__name__)
_TIMEOUT_SECONDS = 60
_RETRY_TIMEOUT_SECONDS = 120
_RETRY_DELAY_SECONDS = 0.5


class ApiClient:
    """The server and token are those given, or else those that `serve` would use here."""

    def __init__(self, settings: Settings, url: str | None, token: str | None) -> None:
        self.url = url or _find_local_url(settings)
        if not self.url.startswith(("http://", "https://")):
            raise InputError(f"--url must start with http:// or https://, not {self.url}")
        headers = {
            "authorization": f"Bearer {token or _find_local_token(settings)}",
            "content-type": "application/json",
        }
        self._http = httpx.Client(base_url=self.url, headers=headers)
        self._has_responded = False

    def call(
        self, method: str, path: str, body: object = None, timeout: float = _TIMEOUT_SECONDS
    ) -> Any:
        """Retries through overload and restarts, but only if the server has responded before."""
        content = None if body is None else msgspec.json.encode(body)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, UnavailableError) and self._has_responded
            ),
            wait=tenacity.wait_fixed(_RETRY_DELAY_SECONDS),
            stop=tenacity.stop_after_delay(_RETRY_TIMEOUT_SECONDS),
            before_sleep=_log_first_failure,
            reraise=True,
        )
        return retrying(self._send_request, method, path, content, timeout)

    def _send_request(self, method: str, path: str, content: bytes | None, timeout: float) -> Any:
        try:
            response = self._http.request(method, path, content=content, timeout=timeout)
        except httpx.TransportError as error:
            raise UnavailableError(
                f"no answer from {self.url} ({error}): is `turnwatch serve` running?"
            ) from None
        self._has_responded = True
        if response.is_success:
            return response.json()
        is_transient = response.status_code >= 500 or response.status_code == 429
        error_type = UnavailableError if is_transient else InputError
        raise error_type(f"{self.url} answered {response.status_code}: {response.text[:500]}")


def _log_first_failure(state: tenacity.RetryCallState) -> None:
    if state.attempt_number == 1 and state.outcome:
        error = state.outcome.exception()
        log.warning("%s; trying again for up to %d s", error, _RETRY_TIMEOUT_SECONDS)


def _find_local_url(settings: Settings) -> str:
    path = settings.data_dir / "url"
    is_named = settings.kafka or settings.model_fields_set & {"host", "port"}
    return settings.get_api_url() if is_named or not path.is_file() else path.read_text().strip()


def _find_local_token(settings: Settings) -> str:
    if settings.api_token:
        return settings.api_token.get_secret_value()
    path = settings.data_dir / "token"
    if not path.is_file():
        raise InputError(f"no token in {path}: give --token, --data-dir or TURNWATCH_API_TOKEN")
    return path.read_text().strip()
