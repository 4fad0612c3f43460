"""An endless stream of training batches: texts drawn by source, then joined and misspelt."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, islice
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from starter.noise import add_noise, splice_texts
from turnwatch_inference.encoder.layout import (
    CUE_NAMES,
    END_TOKEN,
    MAX_WINDOW_TOKENS,
    MEANING_WIDTH,
    PADDING_TOKEN,
    SENTIMENT_CUES,
    START_TOKEN,
    UNKNOWN_TOKEN,
)

# The share of draws that each source gets. Any other source gets `_DEFAULT_SHARE`.
_SOURCE_SHARES = {
    **{"messages": 60, "hard": 22, "dialogs": 11, "star": 5, "dialogue-eval": 6, "requests": 5},
    **{"handoff-nlu": 3, "botcomplaints": 3, "brighter": 4, "tau": 3, "convabuse": 0.1},
}
_DEFAULT_SHARE = 1.5
_BOT_TEXT_WEIGHT = 0.4
_LONG_TEXT_CHARACTERS = 100  # a longer text costs more, so it is drawn less often
_BATCH_TOKENS, _SORTED_TEXTS = 1024, 2048  # sorted by length, so that there is little padding
_JOIN_RATE, _NOISE_RATE = 0.15, 0.5
_SWAP_RATES = (0, 0.25)  # of a text's tokens, for their nearest neighbours
_NEIGHBOUR_COUNT = 6
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples spread draws evenly, so a short run misses no text
_COMBINED_SOURCES = ("messages", "dialogs", "requests")
_MASKS = ("[card]", "[email]", "[phone]", "[digits]")


class LabelledText(NamedTuple):
    text: str
    language: str
    source: str
    is_user: bool
    cues: dict[str, float]  # a cue that is absent is unknown


class Batch(NamedTuple):
    token_ids: Tensor
    cues: Tensor  # NaN where unknown
    meaning: Tensor  # zero where unknown
    is_user: Tensor


class _Example(NamedTuple):
    text: str
    cues: dict[str, float]
    meaning: Tensor
    is_user: bool


def compute_draw_weights(texts: Sequence[LabelledText]) -> list[float]:
    sizes = Counter(text.source for text in texts)
    return [
        _SOURCE_SHARES.get(text.source, _DEFAULT_SHARE)
        / sizes[text.source]
        * (1 if text.is_user or text.source == "messages" else _BOT_TEXT_WEIGHT)
        * min(1, _LONG_TEXT_CHARACTERS / len(text.text))
        for text in texts
    ]


def build_window(token_ids: list[int]) -> list[int]:
    return [START_TOKEN, *token_ids[: MAX_WINDOW_TOKENS - 2], END_TOKEN]


class BatchSampler:
    """`splice_rate` is the share of texts that are cut and mixed, and so lose their labels."""

    def __init__(
        self,
        texts: Sequence[LabelledText],
        sentence_vectors: Mapping[str, Tensor],
        tokenizer: Tokenizer,
        token_vectors: Tensor,
        seed: int,
        splice_rate: float = 0,
    ) -> None:
        self._texts, self._sentence_vectors, self._tokenizer = texts, sentence_vectors, tokenizer
        self._rng, self._splice_rate = Random(seed), splice_rate
        self._cumulative_weights = list(accumulate(compute_draw_weights(texts)))
        self._token_vectors = functional.normalize(token_vectors.detach())
        self._token_vectors[: UNKNOWN_TOKEN + 1] = 0
        self._neighbours = {token_id: [token_id] for token_id in range(UNKNOWN_TOKEN + 1)}
        self._peers, self._fillers = defaultdict(list), defaultdict(list)
        for text in texts:
            if text.source in _COMBINED_SOURCES:
                self._peers[text.language, text.is_user].append(text)
                if _is_filler(text):
                    self._fillers[text.language, text.is_user].append(text)

    def __iter__(self) -> Iterator[Batch]:
        drawn = self._draw_texts()
        while True:
            examples = list(map(self._create_example, islice(drawn, _SORTED_TEXTS)))
            encodings = self._tokenizer.encode_batch_fast([example.text for example in examples])
            sequences = [encoding.ids for encoding in encodings]
            # In a text with a cue, the swapped token may be the one that carried it.
            pairs = zip(sequences, examples, strict=True)
            self._swap_tokens(
                [sequence for sequence, example in pairs if _has_no_cue(example.cues)]
            )
            rows = sorted(zip(sequences, examples, strict=True), key=lambda row: len(row[0]))
            groups = _group_by_token_count(rows)
            yield from map(_collate, self._rng.sample(groups, len(groups)))

    def _draw_texts(self) -> Iterator[LabelledText]:
        weights, position = self._cumulative_weights, self._rng.random()
        while True:
            position = (position + _GOLDEN_RATIO) % 1
            yield self._texts[bisect(weights, position * weights[-1])]

    def _create_example(self, text: LabelledText) -> _Example:
        rng, fillers = self._rng, self._fillers[text.language, text.is_user]
        example = _Example(text.text, text.cues, self._get_meaning(text), text.is_user)
        if rng.random() < self._splice_rate:
            peer = rng.choice(self._peers[text.language, text.is_user] or [text])
            spliced = splice_texts(text.text, peer.text, text.language, rng)
            example = _Example(spliced, {}, torch.zeros(MEANING_WIDTH), text.is_user)
        elif fillers and rng.random() < _JOIN_RATE:
            for filler in rng.choices(fillers, k=rng.choice([1, 1, 2])):
                example = self._join_filler(example, filler)
        words = example.text
        if rng.random() < 0.03:
            words += " " + rng.choice([*_MASKS, *[str(rng.randrange(10**6))] * 4])
        if text.is_user and rng.random() < _NOISE_RATE:
            words = add_noise(words, rng)
        return example._replace(text=words)

    def _get_meaning(self, text: LabelledText) -> Tensor:
        return self._sentence_vectors.get(text.text, torch.zeros(MEANING_WIDTH))

    def _join_filler(self, example: _Example, filler: LabelledText) -> _Example:
        parts = [filler.text, example.text]
        if not example.cues.get("offer") and self._rng.random() < 0.5:  # an offer ends its message
            parts.reverse()
        cues = {
            cue: value
            for cue, value in example.cues.items()
            if cue in SENTIMENT_CUES or (cue != "acceptance" if value else cue in filler.cues)
        }
        meanings = example.meaning * len(example.text), self._get_meaning(filler) * len(filler.text)
        meaning = sum(meanings) * all(vector.any() for vector in meanings)
        text = self._rng.choice([" ", ". ", ", "]).join(parts)
        return _Example(text, cues, meaning, example.is_user)

    def _swap_tokens(self, sequences: list[list[int]]) -> None:
        """In place. A token's nearest neighbours are mostly its translations and other forms."""
        rng, swaps = self._rng, []
        for sequence in sequences:
            rate = rng.choice(_SWAP_RATES)
            swaps += [(sequence, index) for index in range(len(sequence)) if rng.random() < rate]
        if missing := sorted(
            {sequence[index] for sequence, index in swaps} - set(self._neighbours)
        ):
            similarity = self._token_vectors[missing] @ self._token_vectors.T
            nearest = similarity.topk(_NEIGHBOUR_COUNT + 1).indices[:, 1:]
            self._neighbours |= dict(zip(missing, nearest.tolist(), strict=True))
        for sequence, index in swaps:
            sequence[index] = rng.choice(self._neighbours[sequence[index]])


Row = tuple[list[int], _Example]


def _has_no_cue(cues: dict[str, float]) -> bool:
    return {cue for cue, value in cues.items() if value} <= {"neutral", "unreadable"}


def _is_filler(text: LabelledText) -> bool:
    """Whether it can stand beside another text without changing that one's cues."""
    required = ["asks_for_human", "complaint"] if text.is_user else ["misunderstood", "offer"]
    return _has_no_cue(text.cues) and all(cue in text.cues for cue in required)


def _group_by_token_count(rows: list[Row]) -> list[list[Row]]:
    """`rows` are sorted by length. Every batch has about as many tokens, padding included."""
    groups: list[list[Row]] = [[]]
    for row in rows:
        if (len(groups[-1]) + 1) * min(len(row[0]) + 2, MAX_WINDOW_TOKENS) > _BATCH_TOKENS:
            groups.append([])
        groups[-1].append(row)
    return groups


def _collate(rows: Sequence[Row]) -> Batch:
    width = min(MAX_WINDOW_TOKENS, len(rows[-1][0]) + 2)
    padded = np.full((len(rows), width), PADDING_TOKEN)
    cues = np.full((len(rows), len(CUE_NAMES)), np.nan, np.float32)
    for index, (token_ids, example) in enumerate(rows):
        window = build_window(token_ids)
        padded[index, : len(window)] = window
        is_cut = len(token_ids) > width - 2
        if not (is_cut and any(example.cues.values())):  # the cue may be in the part that was cut
            cues[index] = [example.cues.get(cue, np.nan) for cue in CUE_NAMES]
    meaning = torch.stack([example.meaning for _, example in rows])
    is_user = torch.tensor([example.is_user for _, example in rows])
    return Batch(torch.from_numpy(padded), torch.from_numpy(cues), meaning, is_user)
