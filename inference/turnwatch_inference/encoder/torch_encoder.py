"""Runs the transformer in torch, on windows that are padded to a few lengths."""

from collections.abc import Callable, Sequence
from itertools import chain, pairwise

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from turnwatch_core.vectors import Floats
from turnwatch_inference.encoder.layout import MAX_WINDOW_TOKENS
from turnwatch_inference.encoder.network import Transformer
from turnwatch_inference.encoder.reader import EncoderFiles
from turnwatch_inference.engine.transfers import start_download, upload_array

# From token ids, [windows, length] and negative at padding, to a row for each window.
Network = Callable[[Tensor], Tensor]


def load_network(files: EncoderFiles, device: torch.device, dtype: torch.dtype) -> Network:
    transformer = Transformer.from_weights(safetensors.torch.load(files.weights)).to(device, dtype)
    table = safetensors.torch.load(files.tokens)
    tokens, scales = table["tokens"].to(device), table["scales"].to(device)

    def run_network(token_ids: Tensor) -> Tensor:
        vectors = (tokens[token_ids] * scales[token_ids]).to(dtype)
        outputs: Tensor = transformer(vectors, token_ids >= 0)
        return outputs.float()

    return run_network


class TorchEncoder:
    lengths: tuple[int, ...] = (16, 32, MAX_WINDOW_TOKENS)
    max_rows = 512

    def __init__(self, network: Network, device: torch.device) -> None:
        self._network, self._device = network, device

    @torch.inference_mode()
    def __call__(self, windows: Sequence[list[int]]) -> Callable[[], Floats]:
        """Queues the work on the device, and returns a function that waits for its result."""
        lengths = np.fromiter(map(len, windows), np.int64)
        padded = np.full((len(windows), MAX_WINDOW_TOKENS), -1, np.int32)
        is_token = np.arange(MAX_WINDOW_TOKENS) < lengths[:, None]
        padded[is_token] = np.fromiter(chain.from_iterable(windows), np.int32)
        order = lengths.argsort()
        token_ids = upload_array(padded[order], self._device)
        bounds = pairwise([0, *lengths[order].searchsorted(self.lengths, "right").tolist()])
        outputs = [
            self.run_batch(token_ids[row : min(end, row + self.max_rows), :length])
            for length, (start, end) in zip(self.lengths, bounds, strict=True)
            for row in range(start, end, self.max_rows)
        ]
        wait_for_arrays = start_download([torch.cat(outputs)])
        return lambda: wait_for_arrays()[0][order.argsort()]

    def run_batch(self, token_ids: Tensor) -> Tensor:
        return self._network(token_ids)
