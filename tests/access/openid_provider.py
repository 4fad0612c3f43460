"""A real OpenID provider: the certified `oidc-provider` package, in a Node process."""

import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.server import wait_until
from tools.broker import find_free_port

_SOURCE = Path(__file__).with_name("provider")
CLIENT_ID, CLIENT_SECRET = "turnwatch", "the-secret-of-the-test-client"


def install_provider():
    """Returns its directory, which is kept for later runs."""
    if not shutil.which("npm"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the OpenID provider needs npm")
    content = b"".join(path.read_bytes() for path in sorted(_SOURCE.iterdir()))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "turnwatch"
    directory = cache / f"oidc-provider-{hashlib.sha256(content).hexdigest()[:12]}"
    if not directory.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as temporary_directory:
            staging = shutil.copytree(_SOURCE, Path(temporary_directory) / "provider")
            command = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
            subprocess.run(command, cwd=staging, check=True, timeout=300)
            with suppress(OSError):  # another run was first
                staging.rename(directory)
    return directory


class OpenIdProvider:
    """`accounts` has the claims of each login. A restart has new signing keys."""

    def __init__(self, directory, console_url, accounts):
        port = find_free_port()
        self.issuer = f"http://localhost:{port}"
        self._log = directory / "provider.log"
        client = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
        client["redirect_uris"] = [f"{console_url}/auth/callback"]
        self._options = json.dumps({"port": port, "client": client, "accounts": accounts})

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        command = ["node", install_provider() / "server.mjs", self._options]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(self._is_listening)
        return self

    def stop(self):
        self._process.kill()
        self._process.wait()

    def _is_listening(self):
        assert self._process.poll() is None, self._log.read_text()
        return "listening" in self._log.read_text()
