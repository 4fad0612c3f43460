"""Calls as Schmitt et al. model them: a row of interaction parameters for each exchange."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer

from turnwatch_core.dialogs import Dialog
from turnwatch_inference.evaluation.metrics import LAST_TURNS_CUT
from turnwatch_inference.features import parameters
from turnwatch_inference.features.parameters import COLUMN, compute_interaction_parameters

Indices = NDArray[np.intp]
Exchange = dict[str, float | str]

BASE = (*parameters.BASE, "utterance", "semantic_parse", "grammar", "activity", "prompt")
ENHANCED = BASE + parameters.ENHANCED
_PROMPT_PARAMETERS = (
    "system_words",
    "reprompt",
    "confirmation",
    "question",
    "announcement",
    "wait",
)


class Exchanges:
    def __init__(self, calls: Sequence[Dialog]) -> None:
        by_call = [_build_exchanges(call) for call in calls]
        self.rows = [exchange for call in by_call for exchange in call]
        self.lengths = np.array([len(call) for call in by_call])
        self.outcomes = np.array([call.labels.outcome for call in calls])
        callers = [call.turns[0].customer_id or call.dialog_id for call in calls]
        self.callers = np.unique(callers, return_inverse=True)[1]
        self._first_rows = self.lengths.cumsum() - self.lengths
        vectorizer = DictVectorizer()
        words = [row | {"utterance": str(row["utterance"]).split()} for row in self.rows]
        self._matrix = vectorizer.fit_transform(words).log1p()
        self._parameters = [name.partition("=")[0] for name in vectorizer.feature_names_]

    def reaching(self, turn: int, calls: Indices) -> Indices:
        """Those of `calls` that still have this exchange once their last two are cut."""
        return calls[self.lengths[calls] >= turn + LAST_TURNS_CUT]

    def values(self, name: str, turn: int, calls: Indices) -> list[float | str]:
        return [self.rows[row][name] for row in self._first_rows[calls] + turn - 1]

    def features(
        self, names: Collection[str], turn: int, history: int, calls: Indices
    ) -> sparse.csr_matrix:
        """These parameters for the `history` exchanges up to `turn`, side by side."""
        columns = np.flatnonzero(np.isin(self._parameters, list(names)))
        rows = (self._first_rows[calls] + index for index in range(turn - history, turn))
        return sparse.hstack([self._matrix[indices][:, columns] for indices in rows], "csr")


def _build_exchanges(call: Dialog) -> list[Exchange]:
    """Each answer, with the prompt before it."""
    values = compute_interaction_parameters(call.turns).tolist()
    exchanges, prompt = [], None
    for position, turn in enumerate(call.turns):
        if turn.role != "user":
            prompt = position
            continue
        exchange: Exchange = {
            name: values[position][COLUMN[name]] for name in ENHANCED if name in COLUMN
        }
        exchange |= {
            "utterance": turn.text or "",
            "semantic_parse": turn.intent or "",
            "grammar": turn.grammar or "",
            "activity": "",
            "prompt": "",
        }
        if prompt is not None:
            prompt_turn = call.turns[prompt]
            exchange |= {name: values[prompt][COLUMN[name]] for name in _PROMPT_PARAMETERS}
            exchange |= {"activity": prompt_turn.activity or "", "prompt": prompt_turn.text or ""}
        exchanges.append(exchange)
    return exchanges
