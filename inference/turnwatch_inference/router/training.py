"""From labelled dialogs to a router that can be served."""

import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, pstdev

import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from turnwatch_core.dialogs import Dialog
from turnwatch_core.errors import InputError
from turnwatch_inference.engine.devices import get_best_device
from turnwatch_inference.manifest import check_writable
from turnwatch_inference.router.encoders import load_pretrained
from turnwatch_inference.router.fitting import Example, fit_network
from turnwatch_inference.router.model import RouterConfig, RouterModel, save_router
from turnwatch_inference.router.network import RouterNetwork
from turnwatch_inference.router.reader import Reader
from turnwatch_inference.training.calibration import fit_threshold
from turnwatch_inference.training.options import Progress

_DETRACTORS_BELOW = 7
_DEV_STRIDE = 7


def train_router(
    dialogs: Sequence[Dialog],
    output_directory: Path,
    dev: Sequence[Dialog],
    encoder_name: str,
    seed: int = 0,
    progress: Progress = lambda _: None,
) -> RouterModel:
    """Fine-tunes the encoder and saves it. Without `dev`, a seventh of `dialogs` is held out."""
    check_writable(output_directory)
    rng = random.Random(seed)
    train, dev = _filter_usable(dialogs), _filter_usable(dev)
    if not dev:
        train, dev = _split_dev(train, rng)
    if not all({True, False} <= set(map(_get_failed_label, part)) for part in (train, dev)):
        raise InputError(
            "too few labels to fit a risk: the training and the held-out dialogs each need "
            "failed and good ones, by outcome, satisfaction, handoff or nps"
        )
    torch.manual_seed(seed)
    encoder, reader = load_pretrained(encoder_name)
    sampler = _ExampleSampler(train, reader, rng)
    network = RouterNetwork(encoder, len(sampler.categories)).to(get_best_device())
    progress(f"fine-tuning on {len(train):,} dialogs, with {len(dev):,} held out")
    fit_network(
        network,
        lambda: sampler.sample_examples(train),
        sampler.sample_examples(dev),
        seed,
        progress,
    )

    progress("calibrating")
    _rescale_head(network.nps_head, sampler.nps_std, sampler.nps_mean)
    threshold = _calibrate_risk(
        network, reader, [dialog for dialog in dev if _get_failed_label(dialog) is not None]
    )
    trained = {"failure": True, "nps": sampler.nps_std, "category": sampler.categories}
    heads = [head for head, has_labels in trained.items() if has_labels]
    encoder_config = encoder.config.to_diff_dict()
    config = RouterConfig(heads, sampler.categories, threshold, reader.config, encoder_config)
    model = RouterModel(config, network, reader)
    save_router(model, output_directory)
    return model


class _ExampleSampler:
    """Encodes labels with the training set's statistics. A label constant there is dropped."""

    def __init__(self, train: Sequence[Dialog], reader: Reader, rng: random.Random) -> None:
        self._reader, self._rng = reader, rng
        names = {dialog.labels.category for dialog in train if dialog.labels.category is not None}
        ratings = [dialog.labels.nps for dialog in train if dialog.labels.nps is not None] or [0.0]
        self.categories = sorted(names) if len(names) > 1 else []
        self.nps_mean, self.nps_std = fmean(ratings), pstdev(ratings)

    def sample_examples(self, dialogs: Sequence[Dialog]) -> list[Example]:
        """Half are whole, as in the paper. The rest are cut short, as live dialogs are."""
        return [self._build_example(dialog, self._rng.random() < 0.5) for dialog in dialogs]

    def _build_example(self, dialog: Dialog, whole: bool) -> Example:
        position = len(dialog.turns) - 1 if whole else self._rng.randrange(len(dialog.turns))
        category, nps = dialog.labels.category, dialog.labels.nps
        return Example(
            self._reader.passages(dialog.turns[: position + 1], first=position)[0],
            self.categories.index(category) if category in self.categories else None,
            (nps - self.nps_mean) / self.nps_std if nps is not None and self.nps_std else None,
            _build_risk_targets(dialog)[position]
            if _get_failed_label(dialog) is not None
            else None,
        )


def _get_failed_label(dialog: Dialog) -> bool | None:
    """With nothing but a rating, which is all that the paper has, a detractor counts as failed."""
    if dialog.failed is None and dialog.labels.nps is not None:
        return dialog.labels.nps < _DETRACTORS_BELOW
    return dialog.failed


def _build_risk_targets(dialog: Dialog) -> list[bool]:
    return [
        bool(_get_failed_label(dialog)) or (labels.handoff or 0) >= 0.5
        for labels in dialog.turn_labels
    ]


def _filter_usable(dialogs: Sequence[Dialog]) -> list[Dialog]:
    return [
        dialog
        for dialog in dialogs
        if dialog.turns and (_get_failed_label(dialog) is not None or dialog.labels.category)
    ]


def _split_dev(dialogs: list[Dialog], rng: random.Random) -> tuple[list[Dialog], list[Dialog]]:
    """A stratified split, so that both parts have their share of failures."""
    stratified = sorted(dialogs, key=lambda dialog: (str(_get_failed_label(dialog)), rng.random()))
    return [dialog for index, dialog in enumerate(stratified) if index % _DEV_STRIDE], stratified[
        ::_DEV_STRIDE
    ]


def _calibrate_risk(network: RouterNetwork, reader: Reader, dev: Sequence[Dialog]) -> float:
    """Platt-scales the failure head over every held-out turn, and returns the threshold."""
    logits = [network.predict(reader.passages(dialog.turns)).failure for dialog in dev]
    turns, targets = (
        torch.cat(logits).numpy(),
        [flag for dialog in dev for flag in _build_risk_targets(dialog)],
    )
    # A dialog's turns are no more evidence than one dialog, so they share its weight.
    platt = LogisticRegression(C=10 * len(dev) / len(targets)).fit(turns[:, None], targets)
    slope, bias = float(platt.coef_[0, 0]), float(platt.intercept_[0])
    if slope < 0:  # the head does not generalise, so it predicts the base rate
        slope, bias = 0.0, float(torch.tensor(fmean(targets)).logit())
    _rescale_head(network.failure_head, slope, bias)
    peaks = torch.stack(
        [(slope * dialog_logits.max() + bias).sigmoid() for dialog_logits in logits]
    )
    return fit_threshold(peaks, torch.tensor([_get_failed_label(dialog) for dialog in dev]))


@torch.no_grad()
def _rescale_head(head: nn.Linear, scale: float, shift: float) -> None:
    head.weight.mul_(scale)
    head.bias.mul_(scale).add_(shift)
