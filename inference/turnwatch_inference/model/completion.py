"""The n-gram task-completion model of Schmitt et al. (2010)."""

import torch
from torch import Tensor, nn

from turnwatch_inference.features.parameters import PARAMETERS
from turnwatch_inference.features.utterances import SYMBOL_BUCKETS
from turnwatch_inference.model.heads import AT, CUE_WIDTH
from turnwatch_inference.model.state import RecurrentState

TURNS = 6  # a trigram of exchanges
OUTPUTS = AT["category"] - CUE_WIDTH  # parameters say nothing of the topic


class CompletionModel(nn.Module):
    """Linear in the latest turns' parameters and symbols, with weights for each distance back."""

    weight: Tensor  # [parameters, turns (oldest first), outputs]
    symbol_weight: Tensor
    bias: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(len(PARAMETERS), TURNS, OUTPUTS))
        self.register_buffer("symbol_weight", torch.zeros(SYMBOL_BUCKETS, TURNS, OUTPUTS))
        self.register_buffer("bias", torch.zeros(OUTPUTS))

    def forward(self, parameters: Tensor, symbols: Tensor, past: RecurrentState) -> Tensor:
        terms = parameters @ self.weight.flatten(1) + self.symbol_weight.flatten(1)[symbols].sum(2)
        window = torch.unflatten(
            past.extend_window("completion", terms, TURNS - 1), 2, (TURNS, OUTPUTS)
        )
        # A window's i-th turn counts with its i-th set of weights.
        return window.unfold(1, TURNS, 1).diagonal(dim1=2, dim2=4).sum(3) + self.bias
