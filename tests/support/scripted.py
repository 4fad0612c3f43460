"""Turnwatch with the scripted scorer: it starts quickly, and a test names each turn's risk."""

import time
from pathlib import Path

from tests.support.scorer import ScriptedScorer
from tests.support.server import Server

STALL = "stall"  # scoring waits while a file of this name is in the server's directory


class ScriptedServer(Server):
    module = __name__


class _StallingScorer(ScriptedScorer):
    def score(self, requests):
        while Path(STALL).exists():
            time.sleep(0.05)
        return super().score(requests)


if __name__ == "__main__":
    from turnwatch.bootstrap import wiring
    from turnwatch.cli import main

    wiring.build_scorer = lambda settings: _StallingScorer()
    main()
