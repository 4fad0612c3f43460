"""Where a model runs: in this process, or in `turnwatch infer`."""

import gc
from functools import partial
from pathlib import Path

from turnwatch.bootstrap.listener import listen
from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.extras import require_extra
from turnwatch_core.scoring import Scorer
from turnwatch_core.settings import Settings
from turnwatch_inference.engine.devices import get_best_device, has_nvidia_driver
from turnwatch_inference.manifest import STARTER
from turnwatch_inference.remote.client import RemoteScorer
from turnwatch_inference.remote.pool import run_server_pool
from turnwatch_inference.remote.server import InferenceServer


def open_scorer(settings: Settings, directory: Path | None) -> Scorer:
    if settings.infer is None:
        from turnwatch_inference.engine.loading import load_scorer  # slow to import

        return load_scorer(directory)
    host, _, port = settings.infer.rpartition(":")
    return RemoteScorer(
        (host.strip("[]"), int(port)), _get_api_token(settings), directory or STARTER
    )


def run_infer(
    settings: Settings,
    port: int,
    *,
    memory_budget: int,
    process_count: int,
    eager: bool,
    require_gpu: bool,
) -> None:
    device, token = _select_device(require_gpu), _get_api_token(settings)
    from turnwatch_inference.engine.loading import load_scorer

    load = partial(load_scorer, memory_budget=memory_budget, eager=eager)
    create_server = partial(InferenceServer, load, token)
    gc.freeze()
    with listen(settings.host, port) as listener:
        address = f"{settings.host}:{listener.getsockname()[1]}"
        print(f"The inference worker is running on {device} at {address}", flush=True)
        if process_count == 1:
            create_server().run(listener)
        else:
            run_server_pool(listener, create_server, process_count)


def _select_device(require_gpu: bool) -> str:
    if has_nvidia_driver():
        require_extra("torch", "using the GPU")
    device = get_best_device()
    if require_gpu and device != "cuda":
        raise UnavailableError(
            "--require-gpu: torch finds no usable GPU. It needs torch's CUDA build, and NVIDIA "
            "driver 580 or later"
        )
    return device


def _get_api_token(settings: Settings) -> str:
    if settings.api_token is None:
        raise InputError("the inference worker and its callers need the same TURNWATCH_API_TOKEN")
    return settings.api_token.get_secret_value()
