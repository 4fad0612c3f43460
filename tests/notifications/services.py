"""What receives notifications in tests: Mailpit, and a loopback mock of the three web services.

As a module, it is Turnwatch with the scripted scorer, whose requests to them go to that mock.
"""

import json
import os
import runpy
import shutil
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from requests.adapters import HTTPAdapter

from tests.support.certificates import create_self_signed_certificate
from tests.support.server import wait_until
from tools.broker import find_free_port

MOCK_VARIABLE = "VENDOR_MOCK_URL"
SMTP_PASSWORD = "smtp-password-for-tests"
SECRETS = {
    "slack": "https://hooks.slack.com/services/T0000/B0000/SlackTokenForTests",
    "teams": "https://default00.0a.environment.api.powerplatform.com:443/powerautomate/automations"
    "/direct/workflows/0123abcd/triggers/manual/paths/invoke"
    "?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=Teams-Signature_ForTests",
    "pagerduty": "0123456789abcdef0123456789abcdef",
}
_SEND_REQUEST = HTTPAdapter.send


def make_target(kind="slack", **fields):
    return {"kind": kind, "secret": SECRETS.get(kind), "console_url": "https://c.test/tw"} | fields


def redirect_request(adapter, request, **options):
    """In place of `HTTPAdapter.send`. The intended URL becomes the path on the mock."""
    request.url = f"{os.environ[MOCK_VARIABLE]}/{request.url}"
    return _SEND_REQUEST(adapter, request, **options | {"proxies": {}})


class VendorMock(ThreadingHTTPServer):
    """Keeps `(url, payload)` for each call that it accepts. A URL with `Stalled` gets no answer."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = []
        self.stalled_count = 0
        self.error_status = None
        self.released = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def get_payloads(self, url_part):
        return [payload for url, payload in self.calls if url_part in url]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        payload = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status = self.server.error_status
        if "Stalled" in self.path:
            self.server.stalled_count += 1
            self.server.released.wait()
        elif not status:
            self.server.calls.append((self.path[1:], payload))
        with suppress(ConnectionError):
            self.send_response(status or (200 if "slack" in self.path else 202))
            self.end_headers()
            self.wfile.write(b"error" if status else b"ok")

    def log_message(self, *_):
        pass


class Mailpit:
    """A real SMTP server that requires STARTTLS and a login, and takes only example.com."""

    def __init__(self, directory):
        self.certificate, key = create_self_signed_certificate(directory)
        self.smtp_port, self.url = find_free_port(), f"http://127.0.0.1:{find_free_port()}"
        (directory / "passwords").write_text(f"turnwatch:{SMTP_PASSWORD}\n")
        self._command = [
            *("mailpit", "--disable-version-check", "--smtp-disable-rdns"),
            *("--database", directory / "mailpit.db", "--listen", self.url.removeprefix("http://")),
            *("--smtp", f"127.0.0.1:{self.smtp_port}", "--smtp-require-starttls"),
            *("--smtp-tls-cert", self.certificate, "--smtp-tls-key", key),
            *("--smtp-auth-file", directory / "passwords"),
            *("--smtp-allowed-recipients", r"@example\.com$"),
        ]

    @contextmanager
    def running(self):
        if not shutil.which("mailpit"):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("mailpit is not on PATH")
        with subprocess.Popen(self._command, stdout=subprocess.DEVNULL) as process:
            try:
                wait_until(self._is_ready)
                yield self
            finally:
                process.terminate()

    def make_target(self, *recipients, **fields):
        smtp = {"host": "127.0.0.1", "port": self.smtp_port, "username": "turnwatch"}
        smtp["sender"] = "turnwatch@example.com"
        defaults = {"smtp": smtp, "secret": SMTP_PASSWORD, "recipients": list(recipients)}
        return make_target("email", **defaults | fields)

    def list_messages(self, recipient):
        """The oldest first."""
        found = self.get("search", query=f"to:{recipient}").json()["messages"]
        return [self.get(f"message/{one['ID']}").json() for one in reversed(found)]

    def get(self, path, **parameters):
        return httpx.get(f"{self.url}/api/v1/{path}", params=parameters).raise_for_status()

    def _is_ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/readyz").is_success


if __name__ == "__main__":
    HTTPAdapter.send = redirect_request
    runpy.run_module("tests.support.scripted", run_name="__main__")
