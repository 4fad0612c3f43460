"""Risk is a logistic sum of named signals, so each reason given is a term that raised it."""

import torch
from torch import Tensor, nn

from turnwatch_core.isolation import UNREADABLE_RISK
from turnwatch_inference.features.parameters import COLUMN
from turnwatch_inference.model.heads import AT
from turnwatch_inference.model.signals import SITUATIONS, UNFAMILIAR


def compute_forecasts(members: Tensor) -> Tensor:
    """The FORECAST signals at each turn, from the members' logits."""
    network = members[:, :, 0]
    unsatisfied, *others = network[..., AT["satisfaction"] : AT["outcome"]].unbind(2)
    forecasts = [
        *members[..., AT["failure"]].unbind(2),
        network[..., AT["handoff"]],
        unsatisfied - torch.logaddexp(*others),
    ]
    return torch.stack(forecasts, 2).clamp(-8, 8)


def get_situations(parameters: Tensor) -> Tensor:
    channel = parameters[..., COLUMN["is_call"]].long()
    return channel.masked_fill(parameters[..., COLUMN["unfamiliar"]] > 0, UNFAMILIAR)


class RiskFormula(nn.Module):
    """Weights for each situation. None is negative: a bad sign never lowers the risk."""

    weight: Tensor
    bias: Tensor
    usual: Tensor  # each signal's mean in dialogs that went well

    def __init__(self, signal_count: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(len(SITUATIONS), signal_count))
        self.register_buffer("bias", torch.zeros(len(SITUATIONS)))
        self.register_buffer("usual", torch.zeros(len(SITUATIONS), signal_count))

    def forward(self, signals: Tensor, situation: Tensor, handoff: Tensor) -> tuple[Tensor, Tensor]:
        """The risk, and what each signal added to its logit.

        A turn that calls for a handoff is a failure, so the risk is at least that probability.
        """
        terms = self.weight[situation] * (signals - self.usual[situation])
        risk = (terms.sum(-1) + self.bias[situation]).sigmoid()
        floor = (UNREADABLE_RISK * (situation == UNFAMILIAR)).maximum(handoff)
        return risk.maximum(floor), terms
