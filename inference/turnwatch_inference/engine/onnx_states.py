"""The CPU's path: the exported step in ONNX Runtime, with the state in NumPy arrays."""

from itertools import accumulate, pairwise
from math import prod

import numpy as np

from turnwatch_inference.engine.onnx_session import create_session
from turnwatch_inference.engine.states import Array, States, create_memory_error
from turnwatch_inference.engine.step_output import STEP_INPUTS, StepOutput


class OnnxStates(States):
    step_turns = 256

    def __init__(self, graph: bytes, memory_budget: int) -> None:
        self._session = create_session(graph)
        state_inputs = self._session.get_inputs()[len(STEP_INPUTS) :]
        ends = list(accumulate(prod(state.shape[1:]) for state in state_inputs))
        # One row holds all of a slot's state, so that a step gathers and scatters once.
        self._layout = [
            (state.name, slice(start, end), (-1, *state.shape[1:]))
            for state, (start, end) in zip(state_inputs, pairwise([0, *ends]), strict=True)
        ]
        self.capacity = max(1, memory_budget // (np.float32().nbytes * ends[-1]))
        try:
            self._rows = np.empty((self.capacity, ends[-1]), np.float32)
        except MemoryError:
            raise create_memory_error("cpu", memory_budget) from None

    def clear(self, slots: list[int]) -> None:
        if slots:
            self._rows[slots] = 0

    def step(self, slots: Array, *inputs: Array) -> StepOutput[Array]:
        rows = self._rows[slots]
        state = {name: rows[:, columns].reshape(shape) for name, columns, shape in self._layout}
        results = self._session.run(None, dict(zip(STEP_INPUTS, inputs, strict=True)) | state)
        field_count = len(StepOutput._fields)
        next_state = [values.reshape(len(slots), -1) for values in results[field_count:]]
        self._rows[slots] = np.concatenate(next_state, 1, out=rows)
        return StepOutput(*results[:field_count])
