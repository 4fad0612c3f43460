"""Copies between the host and a device that do not wait for the device."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from turnwatch_inference.engine.states import Array


def upload_array(array: Array, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=True)


def start_download(tensors: Sequence[Tensor]) -> Callable[[], list[Array]]:
    """Returns a function that waits for the copies."""
    copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
    event = None
    if tensors[0].is_cuda:
        # The default is to spin, on a core that another process could use.
        event = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
        event.record()

    def wait_for_arrays() -> list[Array]:
        if event is not None:
            event.synchronize()
        return [copy.numpy() for copy in copies]

    return wait_for_arrays
