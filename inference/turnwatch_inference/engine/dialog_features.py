"""The dialog so far as a row of numbers, which each bot's learner reads.

A row depends on the encoder but on no trained head, so it stays valid across fine-tuning.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from turnwatch_core.vectors import DialogFeatures, FeatureSpace, Floats, pack_rows
from turnwatch_inference.encoder.layout import CUE_NAMES, MEANING_WIDTH
from turnwatch_inference.engine.states import Array, TurnArrays
from turnwatch_inference.features.parameters import COLUMN
from turnwatch_inference.features.utterances import Utterance
from turnwatch_inference.features.words import FINGERPRINT_BITS

_LAYOUT_VERSION = 1  # raise it when a column's meaning changes: stored rows are then left out
_WORD_BUCKETS = 128
_MEAN_BLOCK_COUNT = 2
_RECENT_DECAY = 0.7  # per turn


class RunningSums:
    """Each slot's turns since the start of its context: summed, and summed with decay."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._sums: Floats | None = None  # allocated by the first batch, which fixes its width

    def clear(self, slots: list[int]) -> None:
        if self._sums is not None and slots:
            self._sums[slots] = 0

    def advance(self, slots: Array, counts: Array, rows: Floats, decays: Floats) -> None:
        """Replaces each row, in place, with its slot's sums after that turn."""
        if self._sums is None:
            self._sums = np.zeros((self._capacity, len(decays)), np.float32)
        if len(rows) == len(slots):  # a turn each, as most live batches are
            rows += decays * self._sums[slots]
            self._sums[slots] = rows
            return
        starts = counts.cumsum() - counts
        rows[starts] += decays * self._sums[slots]
        for offset in range(1, counts.max()):
            indices = starts[counts > offset] + offset
            rows[indices] += decays * rows[indices - 1]
        self._sums[slots] = rows[starts + counts - 1]


def compute_dialog_features(
    sums: RunningSums,
    slots: Array,
    counts: Array,
    utterances: Sequence[Utterance],
    turns: TurnArrays,
) -> list[DialogFeatures]:
    """A row for each turn. `counts` gives each slot's number of these turns."""
    blocks = _describe_turns(utterances, turns)
    recent_blocks = blocks[:-2]  # recent words add little to recent vectors
    layout = _create_layout(*(tuple(b.shape[1] for b in part) for part in (blocks, recent_blocks)))
    rows = np.concatenate([*blocks, *recent_blocks, np.ones((len(utterances), 2), np.float32)], 1)
    sums.advance(slots, counts, rows, layout.decays)

    values, turn_counts = rows[:, :-2], rows[:, -2:]
    divisors = np.maximum(np.sqrt(np.add.reduceat(values * values, layout.starts, 1)), 1e-6)
    divisors[:, layout.mean_blocks] = turn_counts[:, layout.count_columns]
    encoder_id = vector.encoder_id if (vector := utterances[0].vector) else "none"
    space = FeatureSpace(f"{encoder_id}-{_LAYOUT_VERSION}", layout.widths)
    averages = values / divisors.repeat(layout.widths, 1)
    return [DialogFeatures(space, packed) for packed in pack_rows(averages)]


class _Layout(NamedTuple):
    """A row of sums: the totals' blocks, the recent ones, and each kind's count of turns."""

    widths: tuple[int, ...]  # of the blocks that have columns
    starts: Array
    decays: Floats  # for each column
    mean_blocks: Array  # parameters and cues; the text's blocks become unit vectors
    count_columns: Array  # which count divides each of those


@cache
def _create_layout(total_widths: tuple[int, ...], recent_widths: tuple[int, ...]) -> _Layout:
    blocks = [
        (width, kind, index < _MEAN_BLOCK_COUNT)
        for kind, widths in enumerate((total_widths, recent_widths))
        for index, width in enumerate(widths)
        if width
    ]
    widths, kinds, is_mean = map(np.array, zip(*blocks, strict=True))
    decays = np.array([1, _RECENT_DECAY], np.float32)[[*kinds.repeat(widths), 0, 1]]
    starts = widths.cumsum() - widths
    return _Layout(tuple(widths.tolist()), starts, decays, np.flatnonzero(is_mean), kinds[is_mean])


def _describe_turns(utterances: Sequence[Utterance], turns: TurnArrays) -> list[Floats]:
    """Parameters, cues, and each side's sentence vector and words. A BiLSTM's have no columns."""
    is_user = turns.parameters[:, COLUMN["is_user"], None]
    sides = is_user, 1 - is_user
    pretrained = turns.encodings if utterances[0].vector else turns.encodings[:, :0]
    vectors = pretrained[:, :MEANING_WIDTH]
    cues = pretrained[:, MEANING_WIDTH : MEANING_WIDTH + len(CUE_NAMES)]
    cue_sides, vector_sides, word_sides = (
        [values * side for side in sides]
        for values in (cues, vectors, _hash_words(utterances, turns.symbols))
    )
    return [np.log1p(turns.parameters), np.concatenate(cue_sides, 1), *vector_sides, *word_sides]


def _hash_words(utterances: Sequence[Utterance], symbols: Array) -> Floats:
    """Words, intents and prompts. The signs make collisions cancel out on average."""
    joined = b"".join([one.fingerprint.to_bytes(FINGERPRINT_BITS // 8) for one in utterances])
    bits = np.unpackbits(np.frombuffer(joined, np.uint8)).reshape(len(utterances), -1)
    symbols = symbols % FINGERPRINT_BITS
    rows, columns = np.nonzero(symbols)
    bits[rows, symbols[rows, columns]] = 1
    counts = bits.view(np.int8).reshape(len(bits), 2, -1, _WORD_BUCKETS).sum(2, np.int8)
    words: Floats = (counts[:, 0] - counts[:, 1]).astype(np.float32)
    return words
