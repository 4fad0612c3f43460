"""Dialogs as tensors, cut and read exactly as they are when served."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from turnwatch_core.dialogs import Dialog
from turnwatch_core.scoring import ScoreRequest
from turnwatch_core.tallies import Tallies
from turnwatch_inference.features.contexts import split_into_contexts
from turnwatch_inference.features.parameters import Tracker
from turnwatch_inference.features.utterances import Content, get_contents
from turnwatch_inference.model.bilstm_encoder import Tokens
from turnwatch_inference.model.heads import BINARY, HEADS
from turnwatch_inference.model.live import LiveModel
from turnwatch_inference.model.transformer_model import TransformerModel
from turnwatch_inference.training.labels import iterate_labels

Indices = NDArray[np.int64]
_READ_UTTERANCES = 4096
_SHUFFLED_BATCHES = 8  # sorted by length this many at a time: little padding, yet random


class Batch(NamedTuple):
    rows: Tensor  # [contexts, turns]; a shorter context repeats its last row
    scored: Tensor  # false for padding, and for turns that only warm the state


class Examples:
    """A row for each turn of each context. Dialogs are named by their index."""

    def __init__(self, dialogs: Sequence[Dialog], model: LiveModel) -> None:
        self.device, self.columns = model.device, model.columns
        contexts = [
            (index, context)
            for index, dialog in enumerate(dialogs)
            for context in split_into_contexts(
                ScoreRequest(("", 0, 0), 0, Tallies(), dialog.turns, 0)
            )
        ]
        distinct: dict[Content, int] = {}
        self.utterance_index = np.array(
            [
                distinct.setdefault(content, len(distinct))
                for _, context in contexts
                for content in get_contents(context.turns)
            ]
        )
        self.utterances = [
            utterance
            for contents in _split_list(list(distinct), _READ_UTTERANCES)
            for utterance in model.read(contents)
        ]
        row_facts: list[tuple[int, int, bool]] = []
        parameters, bounds = [], []
        for index, context in contexts:
            tracker, first, rows = Tracker(context.before, context.start), len(row_facts), []
            for position, turn in enumerate(context.turns, context.start):
                rows.append(
                    tracker.add(turn, self.utterances[self.utterance_index[len(row_facts)]])
                )
                row_facts.append((index, first, position >= context.first_scored))
            parameters.append(np.array(rows, np.float32))
            bounds.append((index, first, len(rows)))

        self.dialog, self.first_row, scored = np.array(row_facts).T
        self.scored = scored.astype(bool)
        self._contexts = np.array(bounds)
        self.parameters = self.to_tensor(np.concatenate(parameters))
        self.symbols = self.to_tensor(
            np.array([utterance.symbols for utterance in self.utterances])[self.utterance_index]
        )
        self.targets, self.weights = map(self.to_tensor, self._encode_labels(dialogs, model))

    def to_tensor(self, array: NDArray[np.generic]) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def get_rows(self, dialogs: Indices) -> Indices:
        return np.flatnonzero(np.isin(self.dialog, dialogs) & self.scored)

    def select_labelled(self, head: str, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Which of `rows` have a label for `head`, with those labels and their weights."""
        weights = self.weights[rows, HEADS.index(head)]
        chosen = weights.nonzero()[:, 0]
        return chosen, self.targets[rows[chosen], self.columns[head]], weights[chosen]

    def get_tokens(self, indices: Indices) -> Tokens:
        return Tokens.of([self.utterances[index] for index in indices], self.device)

    def encode_rows(self, model: LiveModel, rows: Tensor) -> Tensor:
        """Each distinct utterance is encoded once."""
        indices = self.utterance_index[rows.cpu().numpy()]
        distinct, inverse = np.unique(indices, return_inverse=True)
        encoded = model.encode([self.utterances[index] for index in distinct])
        return torch.embedding(encoded, self.to_tensor(inverse))

    def iterate_batches(
        self, dialogs: Indices, size: int, rng: np.random.Generator
    ) -> Iterator[Batch]:
        chosen = rng.permutation(self._contexts[np.isin(self._contexts[:, 0], dialogs)])
        pools = np.arange(len(chosen)) // (size * _SHUFFLED_BATCHES)
        chosen = chosen[np.lexsort((chosen[:, 2], pools))]
        for start in rng.permutation(np.arange(0, len(chosen), size)):
            _, firsts, lengths = chosen[start : start + size].T[..., None]
            steps = np.arange(lengths.max())
            rows = firsts + np.minimum(steps, lengths - 1)
            yield Batch(self.to_tensor(rows), self.to_tensor(self.scored[rows] & (steps < lengths)))

    def _encode_labels(
        self, dialogs: Sequence[Dialog], model: LiveModel
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        targets = np.zeros((len(self.utterance_index), model.width), np.float32)
        weights = np.zeros((len(self.utterance_index), len(HEADS)), np.float32)
        rows, first = np.flatnonzero(self.scored), 0
        rates_every_turn = isinstance(model, TransformerModel)
        for dialog in dialogs:
            labels = iterate_labels(dialog, model.config.categories, rates_every_turn)
            for head, turn, value, weight in labels:
                row, column = rows[first + turn], self.columns[head].start
                weights[row, HEADS.index(head)] = weight
                if head in BINARY or head == "nps":
                    targets[row, column] = value
                else:
                    targets[row, column + int(value)] = 1
            first += len(dialog.turns)
        return targets, weights


def _split_list(contents: list[Content], size: int) -> Iterator[list[Content]]:
    return (contents[start : start + size] for start in range(0, len(contents), size))
