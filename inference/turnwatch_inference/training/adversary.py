"""Adversarial training on word vectors (Miyato et al. 2017), in one pass instead of two.

Handoff labels are few, and the network would learn them by heart from chance words. So each word
is pushed the way that most raised the loss when it was last read.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_PUSH = 0.35  # of a vector's length


def register_adversarial_hook(embedding: nn.Embedding) -> None:
    """From now on. The stored vectors stay as they are."""
    pushes = torch.zeros_like(embedding.weight)

    def push(_: nn.Module, inputs: tuple[Tensor], vectors: Tensor) -> Tensor:
        [words], reach = inputs, _PUSH * vectors.detach().norm(dim=1, keepdim=True)

        def remember(gradient: Tensor) -> None:
            pushes[words] = reach * functional.normalize(gradient, eps=1e-20)

        pushed = (vectors + pushes[words]).requires_grad_()
        pushed.register_hook(remember)  # type: ignore[no-untyped-call]
        return pushed

    embedding.register_forward_hook(push)
