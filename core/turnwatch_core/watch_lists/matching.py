"""Scores messages against watch lists, by their meaning and by their wording.

Every scale is derived from the lists' own sentences and from the background's, under the encoder
in use. A score of 0 is an unrelated message's, and 1 is the default threshold.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from turnwatch_core.events import Turn
from turnwatch_core.isolation import score_in_isolation
from turnwatch_core.scoring import ScoreFunction, Scorer, ScoreRequest
from turnwatch_core.tallies import Tallies
from turnwatch_core.vectors import Floats, SentenceVector
from turnwatch_core.watch_lists.background import BACKGROUND_SENTENCES
from turnwatch_core.watch_lists.definitions import WatchList


class _Rule(NamedTuple):
    """A cutoff is `example_share` of the way from the background's mean to a typical example's
    value, plus `margin` of the background's standard deviations."""

    wording_weight: float
    example_share: float
    margin: float
    max_wording: float = math.inf  # it applies only to messages with no closer wording


# Any may match: by both, by meaning alone for a paraphrase, or more loosely for another language.
_RULES = (_Rule(0.5, 0.7, 1), _Rule(0, 0.85, 1), _Rule(0, 0.6, 1, max_wording=0.05))
_WORDING_WEIGHTS, _EXAMPLE_SHARES, _MARGINS, _MAX_WORDINGS = np.array(_RULES).T
_COUNTER_WEIGHT = 0.5
_MIN_DEVIATIONS = 3.0  # however little the examples have in common
_MIN_UNIT = 0.05
_NEAR_COPY_SIMILARITY = 0.7  # to one example, which matches whatever the others say
_MAX_CHARACTERS = 1000  # of a message, that are compared by wording
_WORD = re.compile(r"[^\W\d_]+")
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")  # Thai, kana and Han


def _split_ngrams(text: str) -> list[str]:
    """Character n-grams survive typing errors and inflection."""
    ngrams: list[str] = []
    for word in _WORD.findall(text[:_MAX_CHARACTERS].casefold()):
        size, padded = 2 if _UNSPACED.search(word) else 4, f" {word} "
        ngrams += (padded[at : at + size] for at in range(max(1, len(padded) - size + 1)))
    return list(dict.fromkeys(ngrams))


_BACKGROUND_COUNTS = Counter(one for text in BACKGROUND_SENTENCES for one in _split_ngrams(text))


@lru_cache(maxsize=128)  # each list asks about the same message
def _weigh_ngrams(text: str) -> dict[str, float]:
    """A unit vector of inverse document frequencies."""
    total = len(BACKGROUND_SENTENCES) + 1
    weights = {one: math.log(total / (1 + _BACKGROUND_COUNTS[one])) for one in _split_ngrams(text)}
    norm = math.hypot(*weights.values())
    return {ngram: weight / norm for ngram, weight in weights.items()}


def embed_sentences(
    scorer: Scorer, sentences: Sequence[str], score: ScoreFunction = score_in_isolation
) -> list[SentenceVector | None]:
    """Each as the first message of a dialog. No live dialog has an empty id."""
    requests = [
        ScoreRequest(("", index, 0), 0, Tallies(), [Turn("-", "user", text, "0")], 0)
        for index, text in enumerate(sentences)
    ]
    predictions = score(scorer, requests)
    scorer.forget(request.key for request in requests)
    return [prediction.vector for [prediction] in predictions]


class Matcher:
    """For one watch list. Under a model without sentence vectors, only the wording counts."""

    def __init__(self, watch_list: WatchList, vectors: Mapping[str, SentenceVector | None]) -> None:
        """`vectors` holds the list's sentences and the background's."""
        self.watch_list = watch_list
        self._example_count = len(watch_list.examples)
        background = [
            vector.to_array() for text in BACKGROUND_SENTENCES if (vector := vectors[text])
        ]
        self._origin: Floats = (
            np.mean(background, axis=0) if background else np.zeros(1, np.float32)
        )
        self._meanings = np.array([self._centre(vectors[text]) for text in watch_list.sentences])
        self._wordings: dict[str, Floats] = {}  # by n-gram: its weight in each sentence
        for index, text in enumerate(watch_list.sentences):
            for ngram, weight in _weigh_ngrams(text).items():
                column = self._wordings.setdefault(ngram, np.zeros(len(self._meanings), np.float32))
                column[index] = weight
        counter_count = len(watch_list.counter_examples)
        self._weights = np.repeat(
            [1 / self._example_count, -_COUNTER_WEIGHT / max(counter_count, 1)],
            [self._example_count, counter_count],
        )
        self._zeros, self._units = self._fit_scales(vectors)

    def compute_score(self, text: str, vector: SentenceVector | None) -> float:
        """The list matches if this reaches its `threshold`."""
        similarities, wording = self._compare(text, vector)
        nearest = int(similarities[0].argmax())
        if nearest >= self._example_count:
            return 0.0  # it is more like a counter-example than like any example
        scores = (similarities @ self._weights - self._zeros) / self._units
        near_copy = similarities[0, nearest] / _NEAR_COPY_SIMILARITY
        return float(max(scores[wording.max() < _MAX_WORDINGS].max(), near_copy))

    def _compare(self, text: str, vector: SentenceVector | None) -> tuple[Floats, Floats]:
        """The similarity to each of the list's sentences: a row for each rule, and by wording."""
        wording = np.zeros(len(self._meanings), np.float32)
        for ngram, weight in _weigh_ngrams(text).items():
            if (column := self._wordings.get(ngram)) is not None:
                wording += weight * column
        meaning = self._meanings @ self._centre(vector) if self._meanings.any() else wording
        return meaning + np.outer(_WORDING_WEIGHTS, wording - meaning), wording

    def _centre(self, vector: SentenceVector | None) -> Floats:
        centred = (vector.to_array() if vector else self._origin) - self._origin
        return centred / np.float32(np.sqrt(centred @ centred) or 1)

    def _fit_scales(self, vectors: Mapping[str, SentenceVector | None]) -> tuple[Floats, Floats]:
        """For each rule: the values that give a score of 0, and that raise it by 1."""
        background, examples = (
            np.array([self._compare(text, vectors[text])[0] for text in texts])
            for texts in (BACKGROUND_SENTENCES, self.watch_list.examples)
        )
        # Quantiles, because a background sentence may happen to be on the list's subject.
        low, zeros, high = np.quantile(background @ self._weights, [0.16, 0.5, 0.84], axis=0)
        deviations, count = (high - low) / 2, self._example_count
        for index in range(count):  # each example is judged by the others
            others = np.delete(examples[index, :, :count], index, axis=1)
            examples[index, :, index] = others.mean(1)
        typical = (examples @ self._weights).mean(0) - zeros
        units = _EXAMPLE_SHARES * typical + _MARGINS * deviations
        return zeros, np.maximum(units, _MIN_DEVIATIONS * deviations).clip(_MIN_UNIT)


def build_matchers(
    watch_lists: Sequence[WatchList], scorer: Scorer, score: ScoreFunction = score_in_isolation
) -> list[Matcher]:
    if not watch_lists:
        return []
    own = (text for watch_list in watch_lists for text in watch_list.sentences)
    texts = list(dict.fromkeys([*own, *BACKGROUND_SENTENCES]))
    vectors = dict(zip(texts, embed_sentences(scorer, texts, score), strict=True))
    return [Matcher(watch_list, vectors) for watch_list in watch_lists]
