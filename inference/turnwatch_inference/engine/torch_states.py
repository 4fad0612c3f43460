"""The eager path in torch, in float32: the reference for any other."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from turnwatch_inference.engine.scorer import MEMORY_BUDGET, LiveScorer
from turnwatch_inference.engine.states import Array, States, create_memory_error
from turnwatch_inference.engine.step_output import StepOutput
from turnwatch_inference.engine.transfers import start_download, upload_array
from turnwatch_inference.engine.utterance_cache import ReadUtterances
from turnwatch_inference.features.utterances import Content, Utterance
from turnwatch_inference.model.live import LiveModel
from turnwatch_inference.model.state import RecurrentState
from turnwatch_inference.model.transformer_model import TransformerModel


class TorchStates(States):
    strides: tuple[int, ...] = (16, 8, 4, 2, 1)

    def __init__(self, model: LiveModel, memory_budget: int) -> None:
        self._model = model
        model(*model.create_blank_inputs(1), probe := RecurrentState())
        rows = {name: self._convert_for_storage(state) for name, state in probe.state.items()}
        self.capacity = max(1, memory_budget // sum(row.nbytes for row in rows.values()))
        # The slot after the last belongs to no dialog. It takes what padding rows write.
        try:
            self._tensors = {
                name: row.new_empty(self.capacity + 1, *row.shape[1:]) for name, row in rows.items()
            }
        except RuntimeError:
            raise create_memory_error(str(model.device), memory_budget) from None
        self.clear([self.capacity])

    @torch.inference_mode()
    def clear(self, slots: list[int]) -> None:
        if slots:
            rows = upload_array(np.array(slots), self._model.device)
            for tensor in self._tensors.values():
                tensor.index_fill_(0, rows, 0)

    @torch.inference_mode()
    def step(self, slots: Array, *inputs: Array) -> StepOutput[Array]:
        tensors = (upload_array(array, self._model.device) for array in (slots, *inputs))
        wait_for_arrays = start_download(self.step_on_device(*tensors))
        return StepOutput(*wait_for_arrays())

    def step_on_device(self, slots: Tensor, *inputs: Tensor) -> StepOutput[Tensor]:
        # Joining a window to the new turns widens it to float32 again.
        state = {name: tensor.index_select(0, slots) for name, tensor in self._tensors.items()}
        encoded, parameters, symbols = inputs
        output = self._model.step(encoded, parameters, symbols, past := RecurrentState(state))
        for name, tensor in self._tensors.items():
            tensor.index_copy_(0, slots, self._convert_for_storage(past.state[name]))
        return output

    def _convert_for_storage(self, state: Tensor) -> Tensor:
        return state


@torch.inference_mode()
def create_torch_scorer(
    model: LiveModel,
    version: str,
    memory_budget: int = MEMORY_BUDGET,
    create_states: Callable[[LiveModel, int], States] = TorchStates,
    read_utterances: ReadUtterances | None = None,
) -> LiveScorer:
    """`read_utterances` replaces the model's own reader."""
    read_utterances = read_utterances or (
        model.reader.read
        if isinstance(model, TransformerModel)
        else partial(_read_and_encode, model)
    )
    states = create_states(model.eval(), memory_budget)
    return LiveScorer(model.config, version, read_utterances, states)


@torch.inference_mode()
def _read_and_encode(model: LiveModel, contents: Sequence[Content]) -> list[Utterance]:
    """A BiLSTM encodes apart from reading, as it may train."""
    utterances = model.read(contents)
    for utterance, row in zip(utterances, model.encode(utterances).cpu().numpy(), strict=True):
        utterance.encoding = row.copy()  # a view would keep its whole batch in the cache
    return utterances
