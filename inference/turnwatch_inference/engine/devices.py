"""Where models run."""

from ctypes import CDLL

from turnwatch_core.extras import has_extra


def has_nvidia_driver() -> bool:
    try:
        CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def get_best_device() -> str:
    """`cuda` or `cpu`. Without NVIDIA's driver the answer costs no import of torch."""
    if not (has_nvidia_driver() and has_extra("torch")):
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"
