from enum import StrEnum
from pathlib import Path
from typing import Annotated

import torch
import typer
from typer import Argument, Option

from benchmarks.papers import completion, router, rssn
from benchmarks.papers.study import Study

STUDIES = {"router": router.run, "rssn": rssn.run, "completion": completion.run}
Name = StrEnum("Name", list(STUDIES))


def main(
    data: Annotated[
        Path, Argument(exists=True, file_okay=False, help="Holds CORPUS/SPLIT.jsonl.gz.")
    ],
    only: Annotated[Name | None, Option(help="Run one study.")] = None,
    out: Annotated[Path, Option(help="For plots and each run's results.")] = Path("build/papers"),
    seed: int = 0,
    resume: Annotated[bool, Option("--resume", help="Reuse the runs finished in --out.")] = False,
) -> None:
    """Repeat the three papers' experiments. Tables go to stdout as Markdown."""
    torch.set_num_threads(1)
    study = Study(data, out, seed, resume)
    for name in [only] if only else STUDIES:
        typer.echo(f"## {name}\n\n{STUDIES[name](study)}")


typer.run(main)
