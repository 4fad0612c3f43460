"""Every open dialog's recurrent state, in arrays that are allocated once."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from turnwatch_core.errors import InputError
from turnwatch_inference.engine.step_output import StepOutput

Array = NDArray[Any]


class TurnArrays(NamedTuple):
    """The step's inputs, with a row for each turn."""

    encodings: Array
    parameters: Array
    symbols: Array


class States(ABC):
    capacity: int
    # Any number of new turns is a sum of these, so a batch needs no padding and has few shapes.
    strides: tuple[int, ...] = (1,)
    step_turns = 2048  # keeps a step's intermediate results in the processor's cache

    @abstractmethod
    def clear(self, slots: list[int]) -> None: ...

    @abstractmethod
    def step(self, slots: Array, *inputs: Array) -> StepOutput[Array]:
        """Advances each slot by the same number of turns. Inputs are [slots, turns, ...]."""

    def advance(self, slots: Array, counts: Array, *inputs: Array) -> StepOutput[Array]:
        """Advances each slot by its count of turns. Inputs and results have a row for each turn."""
        ends = counts.cumsum()
        if ends[-1] == len(slots) <= self.step_turns:  # a turn each, as most live batches are
            output = self.step(slots, *(values[:, None] for values in inputs))
            return StepOutput(*(field[:, 0] for field in output))
        cursors = ends - counts
        results, order = [], []
        for stride in self.strides:
            while len(due := np.flatnonzero(ends - cursors >= stride)[: self.step_turns // stride]):
                rows = cursors[due, None] + np.arange(stride)
                output = self.step(slots[due], *(values[rows] for values in inputs))
                results.append([field.reshape(-1, *field.shape[2:]) for field in output])
                order.append(rows.ravel())
                cursors[due] += stride
        restore = np.concatenate(order).argsort()
        return StepOutput(*(np.concatenate(parts)[restore] for parts in zip(*results, strict=True)))


def create_memory_error(device: str, memory_budget: int) -> InputError:
    size = f"{memory_budget / 2**30:.1f} GiB"
    return InputError(f"the device {device} has no room for {size} of dialog state")
