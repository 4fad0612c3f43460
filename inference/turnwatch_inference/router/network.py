"""The multi-task network: NPS from [CLS], category from a layer over the turns' [SEP] vectors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from turnwatch_inference.router.reader import ROLES, Passage

BATCH_SIZE = 8


class Outputs(NamedTuple):
    category: Tensor  # [passages, categories] logits
    nps: Tensor  # [passages]; standardised while training
    failure: Tensor  # [passages] logits; our addition, for `risk`


class RouterNetwork(nn.Module):
    def __init__(self, encoder: Any, categories: int) -> None:
        super().__init__()
        width = encoder.config.hidden_size
        self.encoder = encoder
        self.role_vectors = nn.Embedding(len(ROLES), encoder.get_input_embeddings().embedding_dim)
        nn.init.zeros_(self.role_vectors.weight)
        self.turn_layer = nn.TransformerEncoderLayer(
            width, encoder.config.num_attention_heads, 2 * width, batch_first=True
        )
        self.category_head = nn.Linear(width, max(categories, 1))
        self.nps_head = nn.Linear(width, 1)
        self.failure_head = nn.Linear(width, 1)

    @property
    def device(self) -> torch.device:
        return self.nps_head.weight.device

    def forward(self, passages: Sequence[Passage]) -> Outputs:
        tokens, is_token = self._pad_rows([passage.tokens for passage in passages])
        roles, _ = self._pad_rows([passage.roles for passage in passages])
        vectors = self.encoder.get_input_embeddings()(tokens) + self.role_vectors(roles)
        states = self.encoder(inputs_embeds=vectors, attention_mask=is_token).last_hidden_state
        cls = states[:, 0]
        return Outputs(
            self.category_head(self.compute_conversation_vector(states, passages)).float(),
            self.nps_head(cls)[:, 0].float(),
            self.failure_head(cls)[:, 0].float(),
        )

    def compute_conversation_vector(self, states: Tensor, passages: Sequence[Passage]) -> Tensor:
        """The paper's `conv`: the mean over turns, once they have attended to each other."""
        positions, is_turn = self._pad_rows([passage.separators for passage in passages])
        turns = states.take_along_dim(positions[..., None], dim=1)
        mixed: Tensor = self.turn_layer(turns, src_key_padding_mask=~is_turn)
        return (mixed * is_turn[..., None]).sum(1) / is_turn.sum(1, keepdim=True)

    @torch.no_grad()
    def predict(self, passages: Sequence[Passage]) -> Outputs:
        """Outputs on the CPU for any number of passages, batched by length to reduce padding."""
        self.eval()
        order = torch.tensor([len(passage.tokens) for passage in passages]).argsort()
        ordered = [passages[index] for index in order.tolist()]
        batches = [
            self(ordered[start : start + BATCH_SIZE]) for start in range(0, len(order), BATCH_SIZE)
        ]
        heads = zip(*batches, strict=True)
        return Outputs(*(torch.cat(parts).cpu()[order.argsort()] for parts in heads))

    def _pad_rows(self, rows: list[list[int]]) -> tuple[Tensor, Tensor]:
        """The rows as one tensor, and a mask that is False at the padding."""
        padded = pad_sequence([torch.tensor(row) for row in rows], True, -1).to(self.device)
        return padded.clamp(min=0), padded >= 0
