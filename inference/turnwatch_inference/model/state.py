"""The one way in which a layer sees earlier turns.

Layers take `[dialogs, turns, width]` tensors of consecutive turns. Whatever they need from before
those turns they get here, so one forward pass serves for a whole dialog and for a single step.
"""

import torch
from torch import Tensor


class RecurrentState:
    """State by name, with a row for each dialog. All zeros is a dialog's start."""

    def __init__(self, state: dict[str, Tensor] | None = None) -> None:
        self.state = state or {}

    def recall(self, name: str, like: Tensor, turns: int, width: int) -> Tensor:
        if name in self.state:
            return self.state[name]
        return like.new_zeros(len(like), turns, width)

    def extend_window(self, name: str, values: Tensor, earlier: int) -> Tensor:
        """`values`, after those of the `earlier` turns before them."""
        joined = torch.cat([self.recall(name, values, earlier, values.shape[2]), values], 1)
        self.state[name] = joined[:, -earlier:]
        return joined

    def accumulate(self, name: str, values: Tensor, decay: float = 1.0) -> Tensor:
        """The running sum at each turn, in which a value fades by `decay` a turn."""
        joined = torch.cat([self.recall(name, values, 1, values.shape[2]), values], 1)
        if values.shape[1] == 1:
            totals = decay * joined[:, :1] + values
        else:
            steps = torch.arange(joined.shape[1], device=values.device, dtype=values.dtype)
            totals = (decay ** (steps[1:, None] - steps).clamp(min=0)).tril(1) @ joined
        self.state[name] = totals[:, -1:]
        return totals

    def hold_latest(self, name: str, values: Tensor, chosen: Tensor) -> Tensor:
        """At each turn, the value of the latest turn that is `chosen`."""
        joined = torch.cat([self.recall(name, values, 1, values.shape[2]), values], 1)
        if values.shape[1] == 1:
            held = values.where(chosen > 0, joined[:, :1])
        else:
            steps = torch.arange(1, joined.shape[1], device=values.device)[:, None]
            held = joined.take_along_dim((steps * chosen.long()).cummax(1).values, 1)
        self.state[name] = held[:, -1:]
        return held
