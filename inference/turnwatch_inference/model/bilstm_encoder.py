"""Reads utterances with a BiLSTM, each by itself, so that the results can be cached."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from turnwatch_inference.features.utterances import Utterance
from turnwatch_inference.features.words import EMPTY, UNKNOWN
from turnwatch_inference.model.bilstm import run_bilstm
from turnwatch_inference.model.config import Architecture
from turnwatch_inference.model.heads import CUE_WIDTH

_WORD_DROPOUT = 0.1


class Tokens(NamedTuple):
    """Several utterances' tokens, end to end."""

    ids: Tensor
    starts: Tensor
    lengths: Tensor
    is_user: Tensor

    @classmethod
    def of(cls, utterances: Sequence[Utterance], device: torch.device) -> "Tokens":
        lengths = np.array([len(utterance.tokens) for utterance in utterances])
        ids = np.fromiter(
            chain.from_iterable(utterance.tokens for utterance in utterances), np.int64
        )
        is_user = np.array([utterance.is_user for utterance in utterances])
        arrays = ids, lengths.cumsum() - lengths, lengths, is_user
        return cls(*(torch.from_numpy(array).to(device) for array in arrays))


class BiLstmEncoder(nn.Module):
    """Gives `[vector, meaning, cues]`: the BiLSTM's view, a unit vector to compare, and logits."""

    importance: Tensor  # of each token, in an utterance's meaning

    def __init__(self, architecture: Architecture, tokens: int) -> None:
        super().__init__()
        embedding, lstm = architecture.embedding, architecture.lstm
        self.extended = architecture.extended
        self.widths = [2 * lstm, embedding, CUE_WIDTH]
        self.vectors = nn.Embedding.from_pretrained(torch.zeros(tokens, embedding), freeze=False)  # type: ignore[no-untyped-call]
        self.register_buffer("importance", torch.ones(tokens))
        self.forwards = nn.LSTM(embedding, lstm)
        self.backwards = nn.LSTM(embedding, lstm)
        self.dropout = nn.Dropout(architecture.dropout)
        self.cues = nn.Linear(2 * lstm + embedding, 2 * CUE_WIDTH)  # for each side

    def forward(self, tokens: Tokens) -> Tensor:
        ids = tokens.ids
        weights = self.importance[ids] * (ids != EMPTY)
        meaning = functional.normalize(
            functional.embedding_bag(
                ids,
                self.vectors.weight,
                tokens.starts,
                mode="sum",
                per_sample_weights=weights,
            )
        )
        if self.training and self.extended:
            ids = ids.masked_fill(torch.rand_like(weights) < _WORD_DROPOUT, UNKNOWN)
        distinct, words = torch.unique(ids, return_inverse=True)
        lstms, vectors = (self.forwards, self.backwards), self.vectors(distinct)
        vector = run_bilstm(lstms, vectors, words, tokens.lengths, pooled=self.extended)
        of_user, of_bot = self.cues(self.dropout(torch.cat([vector, meaning], 1))).chunk(2, 1)
        return torch.cat([vector, meaning, of_user.where(tokens.is_user[:, None], of_bot)], 1)
