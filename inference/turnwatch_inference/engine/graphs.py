"""The GPU's path: the encoder and the step, recorded once for each of a few shapes and replayed.

Both are many small kernels, so launching them costs more than running them, and moving data costs
more than arithmetic. Hence graphs, and half precision for the encoder and for stored state.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Protocol, TypeVar

import torch
from torch import Tensor

from turnwatch_inference.encoder.torch_encoder import Network, TorchEncoder
from turnwatch_inference.engine.step_output import StepOutput
from turnwatch_inference.engine.torch_states import TorchStates
from turnwatch_inference.model.live import LiveModel

BUCKETS = (16, 64, 256, 1024, 4096)

_Result = TypeVar("_Result")


class Recorder(Protocol):
    def __call__(self, function: Callable[[], _Result], /) -> Callable[[], _Result]:
        """A replay reads the same tensors as `function` did."""


class CudaRecorder:
    """Its graphs share memory, so a replay's result must be copied before the next replay."""

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, function: Callable[[], _Result], /) -> Callable[[], _Result]:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            for _ in range(2):  # libraries allocate on first use, which a capture forbids
                function()
        graph = torch.cuda.CUDAGraph()
        # Another thread may be serving another model meanwhile.
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            result = function()

        def replay() -> _Result:
            graph.replay()
            return result

        return replay


class GraphedEncoder(TorchEncoder):
    row_counts: tuple[int, ...] = (16, 64, 128, 256, TorchEncoder.max_rows)

    @torch.inference_mode()
    def __init__(self, network: Network, device: torch.device, record: Recorder) -> None:
        super().__init__(network, device)
        self._graphs = {}
        # The largest first, so that the others fit in its memory.
        for shape in product(reversed(self.row_counts), reversed(self.lengths)):
            token_ids = torch.zeros(shape, dtype=torch.long, device=device)
            self._graphs[shape] = token_ids, record(partial(network, token_ids))

    def run_batch(self, token_ids: Tensor) -> Tensor:
        count, length = token_ids.shape
        row_count = next(bucket for bucket in self.row_counts if bucket >= count)
        buffer, replay = self._graphs[row_count, length]
        buffer[:count] = token_ids  # the other rows keep earlier windows, whose output is dropped
        return replay()[:count].clone()


class GraphedStates(TorchStates):
    strides = (1,)
    step_turns = BUCKETS[-1]

    def __init__(self, model: LiveModel, memory_budget: int, record: Recorder) -> None:
        super().__init__(model, memory_budget)
        self._slots = torch.full([self.step_turns], self.capacity, device=model.device)
        self._inputs = model.create_blank_inputs(self.step_turns)
        buffers, eager = (self._slots, *self._inputs), super().step_on_device
        self._replays = {
            size: record(partial(eager, *(buffer[:size] for buffer in buffers)))
            for size in reversed(BUCKETS)
        }

    def step_on_device(self, slots: Tensor, *inputs: Tensor) -> StepOutput[Tensor]:
        count = len(slots)
        size = next(bucket for bucket in BUCKETS if bucket >= count)
        self._slots[:count], self._slots[count:size] = slots, self.capacity
        for buffer, given in zip(self._inputs, inputs, strict=True):
            buffer[:count] = given
        return StepOutput(*(field[:count].clone() for field in self._replays[size]()))

    def _convert_for_storage(self, state: Tensor) -> Tensor:
        """Windows are most of it. Sums and the LSTM's state stay exact, or errors would add up."""
        is_window = state.shape[1] > 2
        return state.half() if is_window else state
