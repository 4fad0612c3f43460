"""The server process. It is started in its own directory, and ends when its parent does."""

import fcntl
import importlib
import os
import signal
import sys
import threading
from pathlib import Path

_SERVE_FOREVER = """
    SYSTEM START LISTEN TCP;
    SELECT sleep(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null
"""


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the parent's end closes, even on kill -9
    os.kill(os.getpid(), signal.SIGKILL)


def main() -> None:
    os.nice(5)  # no handoff waits for an insert or a merge
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with Path("running").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # a crashed instance's server may still be going down
        # chdb's public API cannot listen; this entry point runs the real clickhouse-local.
        engine = importlib.import_module("chdb._chdb")
        result = engine.query(_SERVE_FOREVER, "CSV", path=str(Path("data").absolute()))
    sys.exit(result.error_message())


if __name__ == "__main__":
    main()
