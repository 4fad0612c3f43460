"""Trains with default settings on each public corpus, and reports on its test split.

python -m benchmarks.corpora DATA [--seeds 0 1 2] [--only dstc2 betold]
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from turnwatch_core.dialogs import Dialog
from turnwatch_core.files import read_dialogs
from turnwatch_inference.engine.loading import load_scorer
from turnwatch_inference.evaluation.metrics import Measure
from turnwatch_inference.evaluation.report import build_report
from turnwatch_inference.evaluation.scored import score_all
from turnwatch_inference.training.fitting import train
from turnwatch_inference.training.options import Options


class Corpus(NamedTuple):
    train: list[str]
    dev: list[str]  # a small dev split is better spent on cross-validation
    figures: list[str]  # head.metric, as `turnwatch evaluate --json` names them


SATISFACTION = ["satisfaction.accuracy", "satisfaction.macro_f1"]
HANDOFF = ["handoff.f1", "handoff.gt_1", "handoff.gt_2", "handoff.gt_3"]
EARLY = ["risk.early_auc_not_solved"]
CORPORA = {
    "clothes": Corpus(["train"], ["dev"], SATISFACTION),
    "makeup": Corpus(["train", "dev"], [], SATISFACTION + HANDOFF),
    "dami-clothing": Corpus(["train"], [], HANDOFF),
    "dstc2": Corpus(["train", "dev"], [], EARLY),
    "betold": Corpus(["train"], [], EARLY),
    "uss-mwoz": Corpus(["train", "dev"], [], ["category.accuracy", "nps.rmse"]),
}
CALIBRATION = ["risk.calibration_error", "risk.brier"]


def read_splits(directory: Path, splits: list[str]) -> list[Dialog]:
    return [dialog for split in splits for dialog in read_dialogs(directory / f"{split}.jsonl.gz")]


def train_and_evaluate(directory: Path, corpus: Corpus, seed: int) -> dict[str, Measure]:
    with tempfile.TemporaryDirectory() as output_directory:
        started = time.process_time()
        dialogs, dev = read_splits(directory, corpus.train), read_splits(directory, corpus.dev)
        train(dialogs, Path(output_directory), dev, options=Options(seed=seed))
        seconds = time.process_time() - started
        scorer = load_scorer(Path(output_directory))
    scored = score_all(scorer, read_splits(directory, ["test"]))
    heads = build_report(scored, scorer.version, scorer.threshold).heads
    measures = {"training, CPU seconds": Measure(seconds, None)}
    for name in corpus.figures + CALIBRATION:
        head, metric = name.split(".")
        measures[name] = heads[head].metrics[metric]
    return measures


def format_runs(runs: list[Measure]) -> str:
    """The mean over seeds, the mean of their 95% bootstrap intervals, and each seed."""
    values = [result.value or 0.0 for result in runs]
    text = f"{mean(values):.3f}"
    if intervals := [result.interval for result in runs if result.interval]:
        text += " [{:.3f}, {:.3f}]".format(*map(mean, zip(*intervals, strict=True)))
    if runs[0].baseline is not None:
        text += f"; {runs[0].baseline_name} {runs[0].baseline:.3f}"
    return text + "; seeds " + " ".join(f"{value:.3f}" for value in values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a directory of dialog files for each corpus")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", choices=CORPORA, default=list(CORPORA))
    arguments = parser.parse_args()
    for name in arguments.only:
        runs = [
            train_and_evaluate(arguments.data / name, CORPORA[name], seed)
            for seed in arguments.seeds
        ]
        for figure in runs[0]:
            print(
                f"{name} {figure}: {format_runs([measures[figure] for measures in runs])}",
                flush=True,
            )


if __name__ == "__main__":
    main()
