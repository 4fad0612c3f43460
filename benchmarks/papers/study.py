"""What the studies share: where data is read, and where results go."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnwatch_core.dialogs import Dialog
from turnwatch_core.files import read_dialogs


@dataclass(frozen=True)
class Study:
    data: Path
    out: Path
    seed: int
    resume: bool

    def dialogs(self, corpus: str, split: str) -> list[Dialog]:
        return list(read_dialogs(self.data / corpus / f"{split}.jsonl.gz"))

    def run(self, name: str, experiment: Callable[..., Any], *arguments: Any) -> Any:
        """The experiment's result as JSON holds it, kept so that `--resume` need not repeat it."""
        path = self.out / "runs" / f"{name} seed {self.seed}.json".replace(" ", "-")
        if not (self.resume and path.exists()):
            progress(f"{name}: started")
            started_at = time.process_time()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(experiment(*arguments)))
            progress(f"{name}: took {time.process_time() - started_at:.0f} core-seconds")
        return json.loads(path.read_text())


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
