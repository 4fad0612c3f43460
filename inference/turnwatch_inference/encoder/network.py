"""The transformer in torch: BERT's layers, with factorised embeddings and two output heads."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from turnwatch_inference.encoder.layout import CUE_NAMES, MAX_WINDOW_TOKENS, MEANING_WIDTH

WIDTH = 384
_HEAD_COUNT = 12


class Transformer(nn.Module):
    """Takes token vectors, not ids, so that every backend shares one copy of the token table."""

    def __init__(self, token_width: int, layer_count: int, feed_forward_width: int) -> None:
        super().__init__()
        self.expand = nn.Linear(token_width, WIDTH)
        self.positions = nn.Parameter(torch.zeros(MAX_WINDOW_TOKENS, WIDTH))
        self.norm = nn.LayerNorm(WIDTH)
        self.layers = nn.ModuleList(_Layer(feed_forward_width) for _ in range(layer_count))
        self.meaning = nn.Linear(WIDTH, MEANING_WIDTH)
        self.cues = nn.Linear(2 * WIDTH, len(CUE_NAMES))

    @classmethod
    def from_weights(cls, weights: dict[str, Tensor]) -> "Transformer":
        network = cls(
            token_width=weights["expand.weight"].shape[1],
            layer_count=sum(name.endswith("project.weight") for name in weights),
            feed_forward_width=len(weights["layers.0.widen.weight"]),
        )
        network.load_state_dict(weights)
        return network.eval()

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        """`[meaning, cue logits]` of `[texts, tokens, width]`. `mask` is false at padding."""
        states = self.norm(self.expand(tokens) + self.positions[: tokens.shape[1]])
        for layer in self.layers:
            states = layer(states, mask)
        if mask is None:
            mean, peak = states.mean(1), states.amax(1)
        else:
            mean = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
            peak = states.masked_fill(~mask[..., None], -torch.inf).amax(1)
        # The peak keeps a cue of a few words from being averaged away in a long text.
        return torch.cat([self.meaning(mean), self.cues(torch.cat([mean, peak], 1))], 1)


class _Layer(nn.Module):
    def __init__(self, feed_forward_width: int) -> None:
        super().__init__()
        self.project = nn.Linear(WIDTH, 3 * WIDTH)
        self.combine = nn.Linear(WIDTH, WIDTH)
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.widen = nn.Linear(WIDTH, feed_forward_width)
        self.narrow = nn.Linear(feed_forward_width, WIDTH)
        self.output_norm = nn.LayerNorm(WIDTH)

    def forward(self, states: Tensor, mask: Tensor | None) -> Tensor:
        heads = self.project(states).unflatten(2, (3 * _HEAD_COUNT, -1)).transpose(1, 2)
        query, key, value = heads.chunk(3, 1)
        attended = functional.scaled_dot_product_attention(
            query, key, value, attn_mask=None if mask is None else mask[:, None, None]
        )
        update = self.combine(attended.transpose(1, 2).flatten(2))
        states = self.attention_norm(states + update)
        update = self.narrow(functional.gelu(self.widen(states)))
        return cast(Tensor, self.output_norm(states + update))
