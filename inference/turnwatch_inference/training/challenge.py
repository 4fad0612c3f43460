"""Training a challenger, and comparing it with the serving model on recent dialogs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from turnwatch_core.dialogs import Dialog
from turnwatch_core.errors import InputError
from turnwatch_core.scoring import Scorer
from turnwatch_inference.engine.loading import load_scorer
from turnwatch_inference.evaluation.metrics import auc, bootstrap
from turnwatch_inference.evaluation.scored import score_all
from turnwatch_inference.manifest import STARTER, check_writable, read_manifest
from turnwatch_inference.model.directory import FILE_NAMES
from turnwatch_inference.training import fitting
from turnwatch_inference.training.options import Options, Progress

_LEAST_OF_EACH = 5
_SUREST = 0.999


class Result(Struct):
    version: str
    log_loss: float
    auc: float


class ModelComparison(Struct):
    dialogs: int
    serving: Result
    challenger: Result
    gain: tuple[float, float]  # in log loss: a 95% interval, resampling dialogs

    @property
    def challenger_is_better(self) -> bool:
        """A lower loss alone may be mere calibration, which the online learner gives anyway."""
        return self.gain[0] > 0 and self.challenger.auc >= self.serving.auc


def split_dialogs(dialogs: Sequence[Dialog], held_out: float) -> tuple[list[Dialog], list[Dialog]]:
    """The training and test dialogs. `dialogs` are oldest first.

    Each pair of the latest ones gives one to each side, at random: after a change of traffic,
    both sides need the new dialogs.
    """
    labelled = [dialog for dialog in dialogs if dialog.failed is not None]
    start = max(0, len(labelled) - 2 * round(len(labelled) * held_out))
    pairs = np.arange(start, len(labelled) - 1, 2)
    test = set(pairs + np.random.default_rng(0).integers(2, size=len(pairs)))
    training = [dialog for index, dialog in enumerate(labelled) if index not in test]
    return training, [labelled[index] for index in sorted(test)]


def retrain_and_compare(
    dialogs: Sequence[Dialog],
    serving: Path,
    out: Path,
    held_out: float,
    progress: Progress,
    options: Options | None = None,
) -> ModelComparison:
    """`dialogs` are oldest first. The challenger is saved in `out`, whether or not it wins."""
    training, test = split_dialogs(dialogs, held_out)
    for name, part in (("training", training), ("held-out", test)):
        failing = sum(bool(dialog.failed) for dialog in part)
        if min(failing, len(part) - failing) < _LEAST_OF_EACH:
            raise InputError(
                f"too few labels to retrain: the {name} part has {failing} failing and "
                f"{len(part) - failing} good dialogs, and needs {_LEAST_OF_EACH} of each. "
                "Label more dialogs, or move the split with --held-out"
            )
    check_writable(out)  # here, or it would pass for a reason to start afresh
    progress(f"training on {len(training):,} dialogs, to judge by {len(test):,} recent ones")
    start = serving if read_manifest(serving).kind in FILE_NAMES else STARTER
    try:
        fitting.train(training, out, start=start, options=options, progress=progress)
    except InputError as error:  # such as another language; any other cause will be raised again
        progress(f"{error}. Starting afresh, with only the heads that these labels teach.")
        fitting.train(training, out, progress=progress)
    return compare_models(load_scorer(serving), load_scorer(out), test)


def compare_models(
    serving: Scorer, challenger: Scorer, dialogs: Sequence[Dialog]
) -> ModelComparison:
    (old, old_losses), (new, new_losses) = (
        _evaluate_scorer(serving, dialogs),
        _evaluate_scorer(challenger, dialogs),
    )
    gains, turns = old_losses - new_losses, np.array([len(dialog.turns) for dialog in dialogs])
    gain = bootstrap(lambda drawn: gains[drawn].sum() / turns[drawn].sum(), len(dialogs))
    return ModelComparison(len(dialogs), old, new, gain or (0.0, 0.0))


def _evaluate_scorer(
    scorer: Scorer, dialogs: Sequence[Dialog]
) -> tuple[Result, NDArray[np.float64]]:
    """Over every turn; and each dialog's summed loss."""
    scored = score_all(scorer, dialogs)
    targets = np.concatenate([dialog.risk_targets for dialog in scored])
    risks = np.concatenate([dialog.risks for dialog in scored])
    losses = -np.log(np.where(targets, risks, 1 - risks).clip(1 - _SUREST, _SUREST))
    starts = np.cumsum([0, *(len(dialog.predictions) for dialog in scored[:-1])])
    result = Result(scorer.version, float(losses.mean()), auc(targets, risks) or 0.0)
    return result, np.add.reduceat(losses, starts)
