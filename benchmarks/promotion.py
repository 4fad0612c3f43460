"""Whether a promotion keeps the handoff budget on later traffic, on DSTC2's training calls.

python -m benchmarks.promotion DATA
"""

import argparse
import random
import tempfile
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from turnwatch.services.learning.volumes import forecast_volumes
from turnwatch_core.files import read_dialogs
from turnwatch_core.settings import Policies
from turnwatch_inference.engine.loading import load_scorer
from turnwatch_inference.evaluation.scored import score_all
from turnwatch_inference.manifest import STARTER
from turnwatch_inference.training import fitting

STORED_COUNT, LABELLED_COUNT, BUDGET = 800, 300, 0.08


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds dstc2/train.jsonl.gz")
    dialogs = list(read_dialogs(parser.parse_args().data / "dstc2" / "train.jsonl.gz"))
    random.Random(0).shuffle(dialogs)
    stored, later = dialogs[:STORED_COUNT], dialogs[STORED_COUNT:]
    with tempfile.TemporaryDirectory() as temporary_directory:
        fitting.train(stored[:LABELLED_COUNT], Path(temporary_directory), start=STARTER)
        serving, candidate = load_scorer(), load_scorer(Path(temporary_directory))
    scored = score_all(serving, stored)
    threshold = round(float(np.quantile([max(one.risks) for one in scored], 1 - BUDGET)), 2)
    old, new = (
        np.array([max(one.risks) for one in score_all(scorer, later)])
        for scorer in (serving, candidate)
    )
    print(
        f"{serving.version} flags {(old >= threshold).mean():.1%} of {len(later)} later calls at "
        f"{threshold}, and the fine-tuned model {(new >= threshold).mean():.1%}"
    )
    live = [
        replace(one.dialog, turns=one.dialog.turns[: None if alarm is None else alarm + 1])
        for one in scored
        for alarm in [one.find_alarm(threshold)]
    ]
    for mode, history in ("shadow", stored), ("live", live):
        [change] = forecast_volumes(
            history, Policies(risk_threshold=threshold), serving, (), candidate
        )
        mapped = change.candidate.threshold
        print(f"mapped on {mode} dialogs to {mapped:.3f}, it flags {(new >= mapped).mean():.1%}")


if __name__ == "__main__":
    main()
