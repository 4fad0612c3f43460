"""Linear models of what each side said, kept as running sums."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from turnwatch_inference.model.bilstm_encoder import Tokens
from turnwatch_inference.model.state import RecurrentState

DECAYS = (0.0, 0.7, 1.0)  # each side's words in this turn, lately, and in the whole context
SMOOTHING = 20.0  # added to a squared norm, so that one word is not a whole document
MEANING_NORM = 5.0  # makes a sentence vector count as a few words do


class WordingModel(nn.Module):
    weight: Tensor  # [features, decays, outputs]
    bias: Tensor

    def __init__(self, feature_count: int, output_count: int) -> None:
        super().__init__()
        self.width = len(DECAYS) * output_count + 1
        self.register_buffer("weight", torch.zeros(feature_count, len(DECAYS), output_count))
        self.register_buffer("bias", torch.zeros(output_count))

    def forward(self, encoded: Tensor, is_user: Tensor, past: RecurrentState) -> Tensor:
        """`encoded` is what each turn adds to the logits, and to the squared norm dividing them."""
        sides = torch.stack([is_user, 1 - is_user], 2)
        logits = self.bias
        for decay, terms in zip(DECAYS, encoded[..., :-1].chunk(len(DECAYS), 2), strict=True):
            added = torch.cat([terms, encoded[..., -1:]], 2)[:, :, None] * sides
            totals = past.accumulate(f"wording {decay}", added.flatten(2), decay).view_as(added)
            logits = logits + (totals[..., :-1] * (totals[..., -1:] + SMOOTHING).rsqrt()).sum(2)
        return logits


class NgramModel(WordingModel):
    """Over TF-IDF word unigrams and bigrams."""

    keys: Tensor  # ascending
    idf: Tensor

    def __init__(self, ngram_count: int, output_count: int) -> None:
        super().__init__(ngram_count, output_count)
        self.register_buffer("keys", torch.zeros(ngram_count, dtype=torch.long))
        self.register_buffer("idf", torch.zeros(ngram_count))

    def look_up(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """Two rows of `weight` for each token, and their IDF; zero for an unknown n-gram."""
        keys = compute_ngram_keys(tokens).flatten()
        rows = torch.searchsorted(self.keys, keys).clamp(max=len(self.keys) - 1)
        return rows, self.idf[rows] * (self.keys[rows] == keys)

    def encode(self, tokens: Tokens) -> Tensor:
        rows, idf = self.look_up(tokens)
        sums = [
            functional.embedding_bag(
                rows, table, 2 * tokens.starts, mode="sum", per_sample_weights=idf
            )
            for table in (self.weight.flatten(1), self.idf[:, None])
        ]
        return torch.cat(sums, 1)


class MeaningModel(WordingModel):
    """Over sentence vectors, with separate weights for each side."""

    def __init__(self, meaning_width: int, output_count: int) -> None:
        super().__init__(2 * meaning_width, output_count)

    def encode(self, meaning: Tensor, is_user: Tensor) -> Tensor:
        terms = split_by_side(meaning, is_user) @ self.weight.flatten(1)
        return torch.cat([terms, torch.full_like(is_user, MEANING_NORM**2)], -1)


def split_by_side(meaning: Tensor, is_user: Tensor) -> Tensor:
    """The features of a `MeaningModel`."""
    return MEANING_NORM * torch.cat([meaning * is_user, meaning * (1 - is_user)], -1)


def compute_ngram_keys(tokens: Tokens) -> Tensor:
    """For each token, its unigram and the bigram that it starts, by side: [tokens, 2]."""
    side = tokens.is_user.long().repeat_interleave(tokens.lengths, output_size=len(tokens.ids))
    following = (tokens.ids.roll(-1) + 2).index_fill(0, tokens.starts + tokens.lengths - 1, 1)
    unigrams = (tokens.ids * 2 + side) << 32
    return torch.stack([unigrams, unigrams + following], 1)
