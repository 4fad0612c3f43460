"""The paper's classifier: one linear SVM for each turn, evaluated by cross-validation."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.svm import LinearSVC

from benchmarks.papers.exchanges import Exchanges, Indices
from turnwatch_inference.evaluation import metrics

TRIGRAM = 3


class Model(NamedTuple):
    parameters: Collection[str]
    linear: bool = False  # reads every exchange so far, where the n-gram model reads the last three
    strength: float = 0.03  # the SVM's C
    miss_cost: float | None = None  # for the binary form; without it, classes weigh the same


class FoldPredictions(NamedTuple):
    gold: NDArray[Any]
    margins: NDArray[np.float64]  # [calls, classes], in the classes' sorted order

    @property
    def auc(self) -> float:
        """Each class against the rest, averaged."""
        classes = enumerate(np.unique(self.gold))
        return float(
            np.mean(
                [
                    metrics.auc(self.gold == label, self.margins[:, index])
                    for index, label in classes
                ]
            )
        )

    @property
    def mean_recall(self) -> float:
        """The accuracy that a balanced test set, like the paper's, would give."""
        predicted = np.unique(self.gold)[self.margins.argmax(1)]
        return float(balanced_accuracy_score(self.gold, predicted))


class CrossValidation:
    """Folds of the calls that reach one turn. No caller is in two folds."""

    def __init__(self, data: Exchanges, calls: Indices, turn: int, folds: int, seed: int) -> None:
        self._data, self._turn, self._calls = data, turn, data.reaching(turn, calls)
        self.outcomes = data.outcomes[self._calls]
        splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
        self._folds = list(splitter.split(self._calls, self.outcomes, data.callers[self._calls]))

    def judge(self, model: Model) -> FoldPredictions:
        history = self._turn if model.linear else TRIGRAM
        features = self._data.features(model.parameters, self._turn, history, self._calls)
        gold = self.outcomes == "not_solved" if model.miss_cost else self.outcomes
        weights = {0: 1, 1: model.miss_cost} if model.miss_cost else "balanced"
        svm = LinearSVC(C=model.strength, class_weight=weights, dual=False, tol=1e-2)
        margins = cross_val_predict(
            make_pipeline(MaxAbsScaler(), svm),
            features,
            gold,
            cv=self._folds,
            method="decision_function",
        )
        return FoldPredictions(gold, margins if margins.ndim == 2 else np.c_[-margins, margins])
