"""Fits the two linear members with scikit-learn, on the features that they compute when served."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from torch import Tensor

from turnwatch_inference.encoder.layout import MEANING_WIDTH
from turnwatch_inference.features.parameters import COLUMN, PARAMETERS
from turnwatch_inference.features.utterances import SYMBOL_BUCKETS
from turnwatch_inference.model.bilstm_model import BiLstmModel
from turnwatch_inference.model.completion import TURNS
from turnwatch_inference.model.heads import BINARY, CUE_WIDTH, DIALOG_HEADS
from turnwatch_inference.model.live import LiveModel
from turnwatch_inference.model.wording import (
    DECAYS,
    MEANING_NORM,
    SMOOTHING,
    compute_ngram_keys,
    split_by_side,
)
from turnwatch_inference.training.examples import Examples, Indices
from turnwatch_inference.training.labels import compute_loss

Matrix = Any  # a SciPy sparse array
Features = Callable[[Indices], Matrix]
Floats = NDArray[np.float32]

_MAX_ROWS = 20_000  # neighbouring turns of a dialog are nearly the same example
_STRENGTHS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)  # scikit-learn's C
_PARAMETER_SCALE = 0.15  # makes one range of strengths suit both members


def find_common_ngrams(examples: Examples, dialogs: Indices, limit: int) -> tuple[Tensor, Tensor]:
    """The keys of the n-grams that most of these dialogs use, and their IDF."""
    rows = examples.get_rows(dialogs)
    tokens = examples.get_tokens(examples.utterance_index[rows])
    keys, ngram = np.unique(compute_ngram_keys(tokens).flatten().cpu().numpy(), return_inverse=True)
    dialog = examples.dialog[rows].repeat(2 * tokens.lengths.cpu().numpy())
    users = np.diff(sparse.csr_array((np.ones(len(ngram)), (ngram, dialog))).indptr)
    chosen = np.sort(np.argsort(-users, kind="stable")[: np.clip((users > 1).sum(), 1, limit)])
    idf = 1 + np.log(len(dialogs) / users[chosen])
    return examples.to_tensor(keys[chosen]), examples.to_tensor(idf).float()


def _get_utterance_terms(model: LiveModel, examples: Examples) -> tuple[Matrix, Floats]:
    """The wording member's features of each distinct utterance, and their squared norm."""
    count = len(examples.utterances)
    if isinstance(model, BiLstmModel):
        tokens = examples.get_tokens(np.arange(count))
        ngram, idf = (values.cpu().numpy() for values in model.wording.look_up(tokens))
        owner = np.arange(count).repeat(2 * tokens.lengths.cpu().numpy())
        terms = sparse.csr_array((idf, (owner, ngram)), (count, model.config.ngrams))
        return terms, np.bincount(owner, idf**2).astype(np.float32)
    meaning = model.encode(examples.utterances)[:, :MEANING_WIDTH].cpu()
    is_user = torch.tensor([[float(utterance.is_user)] for utterance in examples.utterances])
    terms = sparse.csr_array(split_by_side(meaning, is_user).numpy())
    return terms, np.full(count, MEANING_NORM**2, np.float32)


class _Problem(NamedTuple):
    features: Matrix
    targets: Floats
    weights: Floats


class LinearTrainer:
    """Remembers the regularisation that was best on the first held-out dialogs it is given."""

    def __init__(self, model: LiveModel, examples: Examples, heads: list[str], seed: int) -> None:
        self._examples, self._columns = examples, model.columns
        self._heads = [head for head in heads if head in DIALOG_HEADS]
        self._rng = np.random.default_rng(seed)
        self._strengths: dict[tuple[Features, str], float] = {}

        self._terms, energy = _get_utterance_terms(model, examples)
        self._energy = energy[examples.utterance_index]
        self._is_user = examples.parameters[:, COLUMN["is_user"]].cpu().numpy() > 0

        scaled = model.scale_parameters(examples.parameters).cpu().numpy()
        self._scale = _PARAMETER_SCALE / scaled.std(0).clip(0.1)
        self._parameters = scaled * self._scale

    def fit(self, model: LiveModel, train: Indices, dev: Indices | None) -> None:
        wording, completion = model.wording, model.completion
        for head in self._heads:
            outputs = slice(
                *(bound - CUE_WIDTH for bound in self._columns[head].indices(model.width)[:2])
            )
            weight, wording.bias[outputs] = self.solve(head, self.get_wording_features, train, dev)
            wording.weight[..., outputs] = torch.unflatten(weight, 0, (len(DECAYS), -1)).transpose(
                0, 1
            )
            if head != "category":
                weight, bias = self.solve(head, self.get_completion_features, train, dev)
                weight = torch.unflatten(weight, 0, (TURNS, -1)).transpose(0, 1)
                scale = self._examples.to_tensor(self._scale)
                completion.weight[..., outputs] = weight[: len(PARAMETERS)] * scale[:, None, None]
                completion.symbol_weight[..., outputs] = weight[len(PARAMETERS) :]
                completion.bias[outputs] = bias

    def get_wording_features(self, rows: Indices) -> Matrix:
        lengths = rows - self._examples.first_row[rows] + 1
        owner = np.arange(len(rows)).repeat(lengths)
        distance = np.arange(len(owner)) - (lengths.cumsum() - lengths)[owner]
        source = rows[owner] - distance
        side = 2 * owner + self._is_user[source]
        utterance = self._examples.utterance_index[source]
        views, shape = [], (len(rows), len(self._examples.utterances))
        for decay in DECAYS:
            faded = decay**distance
            norm = np.sqrt(np.bincount(side, faded * self._energy[source]) + SMOOTHING)
            shares = (faded / norm[side]).astype(np.float32)
            pooling = sparse.csr_array((shares, (owner, utterance)), shape)
            pooling.eliminate_zeros()
            views.append(pooling @ self._terms)
        return sparse.hstack(views, format="csr")

    def get_completion_features(self, rows: Indices) -> Matrix:
        blocks = []
        for distance in reversed(range(TURNS)):
            present = (rows - distance >= self._examples.first_row[rows])[:, None]
            source = (rows - distance).clip(0)
            buckets = self._examples.symbols.cpu().numpy()[source] * present
            owner, column = buckets.nonzero()
            ones = np.ones(len(owner), np.float32)
            symbols = sparse.csr_array(
                (ones, (owner, buckets[owner, column])), (len(rows), SYMBOL_BUCKETS)
            )
            blocks += [sparse.csr_array(self._parameters[source] * present), symbols]
        return sparse.hstack(blocks, format="csr")

    def solve(
        self,
        head: str,
        features: Features,
        train: Indices,
        dev: Indices | None,
    ) -> tuple[Tensor, Tensor]:
        """Weights as [features, outputs], and the biases."""
        problem = self._create_problem(head, features, train)
        held_out = None if dev is None else self._create_problem(head, features, dev)
        estimator = LogisticRegression(max_iter=60, tol=1e-4, warm_start=True)
        if (features, head) in self._strengths or held_out is None or not len(held_out.weights):
            best = _solve(head, problem, self._strengths.get((features, head), 0.3), estimator)
        else:
            best_loss = np.inf
            for strength in _STRENGTHS:
                solution = _solve(head, problem, strength, estimator)
                logits = torch.from_numpy(held_out.features @ solution[0] + solution[1])
                value = (
                    compute_loss(head, logits, torch.from_numpy(held_out.targets)).numpy()
                    @ held_out.weights
                )
                if value >= best_loss:
                    break
                best, best_loss, self._strengths[features, head] = solution, value, strength
        return self._examples.to_tensor(best[0]), self._examples.to_tensor(best[1])

    def _create_problem(self, head: str, features: Features, dialogs: Indices) -> _Problem:
        rows = self._examples.get_rows(dialogs)
        labelled = self._examples.select_labelled(head, self._examples.to_tensor(rows))
        chosen, targets, weights = (values.cpu().numpy() for values in labelled)
        # Heavier rows are kept for sure, and the sampled ones weigh as much as all of them did.
        chance = (weights * _MAX_ROWS / weights.sum()).clip(max=1) if len(weights) else weights
        kept = self._rng.random(len(chosen)) < chance
        return _Problem(features(rows[chosen[kept]]), targets[kept], (weights / chance)[kept])


def _solve(head: str, problem: _Problem, strength: float, estimator: Any) -> tuple[Floats, Floats]:
    features, targets, weights = problem
    weight = np.zeros((features.shape[1], targets.shape[1]), np.float32)
    bias = np.zeros(targets.shape[1], np.float32)
    classes = targets[:, 0] >= 0.5 if head in BINARY else targets.argmax(1)
    used = np.flatnonzero(np.bincount(features.indices, minlength=1))
    if head == "nps" and len(targets) and len(used):
        ridge = Ridge(alpha=1 / strength).fit(features[:, used], targets[:, 0], weights)
        weight[used, 0], bias[0] = ridge.coef_, ridge.intercept_
    elif len(np.unique(classes)) > 1 and len(used):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            estimator.set_params(C=strength).fit(features[:, used], classes, weights)
        # With two classes there is one row of weights: the second class's against the first.
        outputs = [0] if head in BINARY else estimator.classes_[-len(estimator.coef_) :]
        weight[used[:, None], outputs], bias[outputs] = estimator.coef_.T, estimator.intercept_
    return weight, bias
