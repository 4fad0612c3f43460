"""A vocabulary and word vectors from the corpus itself."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from turnwatch_core.dialogs import Dialog
from turnwatch_inference.features.utterances import Content
from turnwatch_inference.features.words import SPECIAL_TOKENS, Vocabulary, is_number, split_words
from turnwatch_inference.training.examples import Examples

_MAX_TOKENS = 50_000
_WINDOW = 8  # tokens; it reaches into the next turn, as answers tell much about questions
_COMMON = 2e-3  # a word of this frequency counts half in an utterance's meaning


def build_vocabulary(dialogs: Sequence[Dialog]) -> Vocabulary:
    """Words and symbols that occur twice. The others stand for what will be new in service."""
    counts: Counter[str] = Counter()
    for dialog in dialogs:
        for turn in dialog.turns:
            counts.update(split_words(turn.text or "") + Content.of(turn).get_symbols())
    common = [word for word, n in counts.most_common(_MAX_TOKENS) if n > 1 and not is_number(word)]
    return Vocabulary([*SPECIAL_TOKENS, *common])


def compute_word_vectors(examples: Examples, tokens: int, width: int) -> tuple[Tensor, Tensor]:
    """Each token's vector and importance.

    Vectors factorise pointwise mutual information, as word2vec does implicitly (Levy and
    Goldberg 2014), but in seconds and with less text.
    """
    said = examples.get_tokens(examples.utterance_index)
    ids, dialog = said.ids.cpu().numpy(), examples.dialog.repeat(said.lengths.cpu().numpy())
    counts = sparse.csr_array((tokens, tokens), dtype=np.float32)
    for distance in range(1, _WINDOW + 1):
        together = (dialog[:-distance] == dialog[distance:]).astype(np.float32) / distance**0.5
        counts += sparse.csr_array((together, (ids[:-distance], ids[distance:])), counts.shape)
    pairs = (counts + counts.T).tocoo()
    pairs.eliminate_zeros()
    totals = pairs.sum(1)
    expected = totals[pairs.row] * totals[pairs.col] ** 0.75 / (totals**0.75).sum()
    pairs.data = np.log(pairs.data / expected).clip(0)
    left, strengths, _ = randomized_svd(pairs.tocsr(), min(width, tokens), n_iter=3, random_state=0)

    found = torch.from_numpy(left * strengths**0.5).float()
    frequency = torch.from_numpy(np.bincount(ids, minlength=tokens) / len(ids)).float()
    importance = _COMMON / (_COMMON + frequency)
    found = torch.nn.functional.normalize(found)
    found -= (frequency * importance) @ found / (frequency @ importance)
    vectors = 0.01 * torch.randn(tokens, width)
    vectors[:, : found.shape[1]] += 0.5 * width**0.5 * torch.nn.functional.normalize(found)
    return vectors, importance
