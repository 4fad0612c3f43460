"""The two ways to run the transformer: ONNX Runtime on a CPU, and torch on a GPU."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import safetensors.numpy

from turnwatch_core.vectors import Floats
from turnwatch_inference.encoder.reader import EncoderFiles, TransformerReader
from turnwatch_inference.engine.onnx_session import create_session


def create_onnx_reader(files: EncoderFiles) -> TransformerReader:
    session, table = create_session(files.onnx), safetensors.numpy.load(files.tokens)
    tokens, scales = table["tokens"], table["scales"]

    def run_network(windows: Sequence[list[int]]) -> Floats:
        # Activations are quantised by their range within a call. In a batch, a text's result
        # would depend on the other texts, so each window has a call of its own.
        vectors = (tokens.take(ids, 0) * scales.take(ids, 0) for ids in windows)
        return np.concatenate([session.run(None, {"tokens": one[None]})[0] for one in vectors])

    def start_encoder(windows: Sequence[list[int]]) -> Callable[[], Floats]:
        return partial(run_network, windows)

    return TransformerReader(files, start_encoder)


def create_torch_reader(files: EncoderFiles, device_name: str) -> TransformerReader:
    """Eager, in float32."""
    import torch

    from turnwatch_inference.encoder.torch_encoder import TorchEncoder, load_network

    device = torch.device(device_name)
    network = load_network(files, device, torch.float32)
    return TransformerReader(files, TorchEncoder(network, device))
