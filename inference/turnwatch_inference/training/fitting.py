"""Training from start to finish."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from statistics import median_high

import numpy as np
import torch

from turnwatch_core.dialogs import Dialog
from turnwatch_core.errors import InputError
from turnwatch_inference.engine.devices import get_best_device
from turnwatch_inference.manifest import check_writable
from turnwatch_inference.model.files import load_model, save_model
from turnwatch_inference.model.live import LiveModel, MemberOutputs
from turnwatch_inference.training.calibration import calibrate, compute_member_outputs
from turnwatch_inference.training.examples import Indices
from turnwatch_inference.training.linear import LinearTrainer
from turnwatch_inference.training.network import NetworkTrainer
from turnwatch_inference.training.options import Options, Progress
from turnwatch_inference.training.starting import prepare_training

MIN_DIALOGS = 10
_FOLDS = 5
_MIN_RECENT_DIALOGS = 20
_ENOUGH_HELD_OUT = 1000  # dialogs; further folds would cost more than they tell


def train(
    dialogs: Sequence[Dialog],
    out: Path,
    dev: Sequence[Dialog] = (),
    start: Path | None = None,
    options: Options | None = None,
    progress: Progress = lambda _: None,
) -> LiveModel:
    """Trains a model, from the one in the directory `start` if given, and saves it in `out`."""
    check_writable(out)
    model = fit(
        dialogs,
        dev,
        load_model(start, get_best_device()) if start else None,
        options or Options(),
        progress,
    )
    save_model(model, out)
    return model


def fit(
    dialogs: Sequence[Dialog],
    dev: Sequence[Dialog],
    start: LiveModel | None,
    options: Options,
    progress: Progress,
) -> LiveModel:
    """Without `dev`, it stops and calibrates by cross-validation, then fits all the dialogs."""
    dialogs, dev = ([dialog for dialog in given if dialog.turns] for given in (dialogs, dev))
    if len(dialogs) < MIN_DIALOGS:
        raise InputError(f"training needs at least {MIN_DIALOGS} dialogs, and got {len(dialogs)}")
    torch.manual_seed(options.seed)
    progress(f"reading {len(dialogs):,} dialogs")
    initial, examples, heads = prepare_training([*dialogs, *dev], len(dialogs), start, options)
    network = NetworkTrainer(initial, examples, options)
    has_linear = options.fits_linear_members and initial.config.architecture.extended
    linear = LinearTrainer(initial, examples, heads, options.seed) if has_linear else None

    def fit_copy(
        stage: str, train: Indices, held: Indices | None, epochs: int
    ) -> tuple[LiveModel, int]:
        model = deepcopy(initial)
        epochs = network.fit(model, train, held, epochs, lambda step: progress(f"{stage}, {step}"))
        if linear:
            progress(f"{stage}, linear models")
            linear.fit(model, train, held)
        return model, epochs

    everything = np.arange(len(dialogs))
    folds = (
        [len(dialogs) + np.arange(len(dev))] if dev else _split_into_folds(dialogs, options.seed)
    )
    best_epochs, held_out = [], []
    for number, held in enumerate(folds, 1):
        stage = "training" if dev else f"fold {number} of {len(folds)}"
        model, epochs = fit_copy(stage, np.setdiff1d(everything, held), held, options.max_epochs)
        best_epochs.append(epochs)
        held_out.append(compute_member_outputs(model, examples, held))
    if not dev:
        model, _ = fit_copy("all dialogs", everything, None, median_high(best_epochs))

    progress("calibrating")
    rows, outputs = zip(*held_out, strict=True)
    joined = MemberOutputs(*map(torch.cat, zip(*outputs, strict=True)))
    calibrate(model, examples, heads, torch.cat(rows), joined, options)
    model.config.trained_until = model.config.trained_until | find_trained_until(dialogs)
    return model


def find_trained_until(dialogs: Sequence[Dialog]) -> dict[str, float]:
    """For each bot, the latest time from which it has `_MIN_RECENT_DIALOGS` labelled dialogs."""
    times_by_bot = defaultdict(list)
    for dialog in dialogs:
        first_timestamp = None if dialog.relative_time else dialog.turns[0].timestamp
        time = dialog.handling.occurred_at or first_timestamp
        if time and dialog.failed is not None:
            bot_id = next((turn.bot_id for turn in dialog.turns if turn.bot_id), "")
            times_by_bot[bot_id].append(time)
    return {
        bot_id: sorted(times)[-_MIN_RECENT_DIALOGS]
        for bot_id, times in times_by_bot.items()
        if len(times) >= _MIN_RECENT_DIALOGS
    }


def _split_into_folds(dialogs: Sequence[Dialog], seed: int) -> list[Indices]:
    """Dealt out in turn, so that each fold has its share of failures and of turn labels."""
    kinds = [
        (str(dialog.failed), any(marks.handoff is not None for marks in dialog.turn_labels))
        for dialog in dialogs
    ]
    order = sorted(np.random.default_rng(seed).permutation(len(dialogs)), key=kinds.__getitem__)
    needed = min(_FOLDS, -(-_ENOUGH_HELD_OUT * _FOLDS // len(dialogs)))
    return [np.array(order[fold::_FOLDS]) for fold in range(needed)]
