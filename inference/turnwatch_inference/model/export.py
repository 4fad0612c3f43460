"""Exports torch modules to ONNX, so that a CPU serves them without importing torch."""

import logging
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

from turnwatch_inference.encoder.layout import MAX_WINDOW_TOKENS
from turnwatch_inference.encoder.network import Transformer
from turnwatch_inference.engine.onnx_states import OnnxStates
from turnwatch_inference.engine.step_output import STEP_INPUTS, StepOutput
from turnwatch_inference.model.live import LiveModel
from turnwatch_inference.model.state import RecurrentState

_OPSET = 20
_VERIFICATION_BYTES = 2**24
_EXAMPLE_SIZE = 5  # the exporter takes a dimension of 0 or 1 for a constant


def export_encoder(network: Transformer) -> bytes:
    """With int8 weights. Seven bits cannot saturate a processor without VNNI, so all agree."""
    tokens = torch.zeros(1, _EXAMPLE_SIZE, network.expand.in_features)
    length = torch.export.Dim("length", max=MAX_WINDOW_TOKENS)
    graph = _export_graph(network, (tokens,), ({1: length},), input_names=["tokens"])
    with TemporaryDirectory() as directory:
        path = Path(directory, "encoder.onnx")
        # The heads are Gemm nodes unless the quantiser rewrites them; they are left in float32.
        heads = [node.name + "_MatMul" for node in graph.graph.node if node.op_type == "Gemm"]
        quantize_dynamic(
            graph, path, ["MatMul"], per_channel=True, reduce_range=True, nodes_to_exclude=heads
        )
        return path.read_bytes()


def export_step(model: LiveModel) -> bytes:
    """One turn for any number of dialogs. The state follows the other inputs and outputs."""
    inputs = model.create_blank_inputs(_EXAMPLE_SIZE)
    with torch.no_grad():
        model.step(*inputs, past := RecurrentState())
    arguments = (*inputs, *(tensor.clone() for tensor in past.state.values()))
    batch = torch.export.Dim("dialogs")
    graph = _export_graph(
        _FlatStep(model, list(past.state)),
        arguments,
        (tuple({0: batch} for _ in arguments),),
        input_names=[*STEP_INPUTS, *(f"state {name}" for name in past.state)],
        output_names=[*StepOutput._fields, *(f"next {name}" for name in past.state)],
    )
    serialised: bytes = graph.SerializeToString()
    _verify_step(model, serialised)
    return serialised


@torch.no_grad()
def _verify_step(model: LiveModel, graph: bytes) -> None:
    """The exporter may fix the batch size or drop a small constant, and not say so."""
    states, past, slots = OnnxStates(graph, _VERIFICATION_BYTES), RecurrentState(), [0, 1, 2]
    states.clear(slots)
    blank = model.create_blank_inputs(len(slots))
    generator = torch.Generator().manual_seed(0)
    noise = (torch.rand(values.shape, generator=generator).round() for values in blank[:2])
    for inputs in blank, (*noise, blank[2]):
        found = states.step(np.array(slots), *(values.numpy() for values in inputs))
        expected = model.step(inputs[0], inputs[1], inputs[2], past)
        np.testing.assert_allclose(found.risk, expected.risk, atol=1e-4)


class _FlatStep(nn.Module):
    def __init__(self, model: LiveModel, state_names: list[str]) -> None:
        super().__init__()
        self.model, self.state_names = model, state_names

    def forward(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        encoded, parameters, symbols, *state = arguments
        past = RecurrentState(dict(zip(self.state_names, state, strict=True)))
        output = self.model.step(encoded, parameters, symbols, past)
        return (*output, *(past.state[name] for name in self.state_names))


def _export_graph(
    module: nn.Module, arguments: tuple[Tensor, ...], dynamic_shapes: Any, **names: Any
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns that torchvision is absent
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            arguments,
            dynamic_shapes=dynamic_shapes,
            opset_version=_OPSET,
            verbose=False,
            **names,
        )
    assert program is not None
    graph: onnx.ModelProto = program.model_proto
    # The metadata holds stack traces with local paths, and the quantiser infers shapes itself.
    del graph.graph.value_info[:]
    for part in (graph.graph, *graph.graph.node, *graph.graph.input, *graph.graph.output):
        part.ClearField("metadata_props")
    return graph
