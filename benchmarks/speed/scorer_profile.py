"""The time that each stage of scoring takes, through the inference worker's socket."""

import gc
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks.speed.traffic import Dialogs, create_steady_calls
from turnwatch_core.scoring import ScoreRequest
from turnwatch_core.tallies import Tallies
from turnwatch_inference.engine import scorer as scorer_module
from turnwatch_inference.engine.devices import get_best_device
from turnwatch_inference.engine.loading import load_onnx_scorer, load_scorer
from turnwatch_inference.engine.scorer import LiveScorer
from turnwatch_inference.manifest import STARTER
from turnwatch_inference.remote.client import RemoteScorer
from turnwatch_inference.remote.server import InferenceServer

BATCH_SIZE, TURN_COUNT, TOKEN = 1024, 24_576, "benchmark"
COMPARED_DIALOG_COUNT = 200


class StageTimer:
    """Wall and CPU seconds by stage."""

    def __init__(self) -> None:
        self.wall_seconds: Counter[str] = Counter()
        self.cpu_seconds: Counter[str] = Counter()

    def wrap(self, stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def run_timed(*arguments: object) -> object:
            wall_start, cpu_start = time.perf_counter(), time.process_time()
            result = function(*arguments)
            self.wall_seconds[stage] += time.perf_counter() - wall_start
            self.cpu_seconds[stage] += time.process_time() - cpu_start
            return result

        return run_timed


def print_profile(dialogs: Dialogs) -> None:
    is_gpu, started = get_best_device() == "cuda", time.monotonic()
    scorer = load_scorer()
    print(f"  {torch.cuda.get_device_name() if is_gpu else 'NO GPU: on the CPU'}")
    print(f"  the model loads in {time.monotonic() - started:.1f} s")
    if is_gpu:
        print(f"  and reserves {torch.cuda.memory_reserved() / 2**30:.1f} GiB on the device")
    timer = time_stages(scorer, dialogs)
    print(f"  µs a turn in batches of {BATCH_SIZE:,}: wall, CPU")
    for stage in sorted(timer.wall_seconds, key=timer.wall_seconds.get, reverse=True):
        wall, cpu = (
            1e6 * one[stage] / TURN_COUNT for one in (timer.wall_seconds, timer.cpu_seconds)
        )
        print(f"    {stage:40}{wall:8.1f}{cpu:8.1f}")
    device_seconds = sum(
        seconds for stage, seconds in timer.cpu_seconds.items() if stage.startswith("device")
    )
    rate = TURN_COUNT / (timer.cpu_seconds["all, with the caller"] - device_seconds)
    print(f"  the host alone: {1e6 / rate:.0f} µs a turn; calculated, {rate:,.0f} turns/s a core")
    if is_gpu:
        print_difference(scorer, dialogs[-COMPARED_DIALOG_COUNT:])


def time_stages(scorer: LiveScorer, dialogs: Dialogs) -> StageTimer:
    timer, reader = StageTimer(), scorer.utterances.read_uncached.__self__
    start_encoder = timer.wrap("device: encoder, launching", reader.start_encoder)
    reader.start_encoder = lambda windows: timer.wrap(
        "device: encoder, waiting", start_encoder(windows)
    )
    for stage, owner, name in (
        ("scorer", scorer, "score"),
        ("reading texts, with the encoder", scorer.utterances, "read"),
        ("device: step", scorer.states, "advance"),
        ("dialog features", scorer_module, "compute_dialog_features"),
        ("predictions", scorer_module, "create_predictions"),
    ):
        setattr(owner, name, timer.wrap(stage, getattr(owner, name)))
    listener = socket.create_server(("127.0.0.1", 0))
    server = InferenceServer(lambda _: scorer, TOKEN)
    threading.Thread(target=server.run, args=[listener], daemon=True).start()
    remote = RemoteScorer(listener.getsockname(), TOKEN, STARTER)
    calls = create_steady_calls(dialogs, BATCH_SIZE, TURN_COUNT)
    gc.freeze()
    for requests in calls:
        timer.wrap("all, with the caller", remote.score)(requests)
    return timer


def print_difference(scorer: LiveScorer, dialogs: Dialogs) -> None:
    requests = [
        ScoreRequest(("", index, 0), 0, Tallies(), turns, 0) for index, turns in enumerate(dialogs)
    ]

    def collect_risks(scorer: LiveScorer) -> np.ndarray:
        return np.array([one.risk for dialog in scorer.score(requests) for one in dialog])

    risks = collect_risks(scorer)
    for name, reference in (
        ("float32 on the GPU", load_scorer(eager=True)),
        ("int8 on the CPU", load_onnx_scorer(STARTER)),
    ):
        differences = np.abs(risks - collect_risks(reference))
        median, p99, largest = np.quantile(differences, [0.5, 0.99, 1])
        print(f"  risk against {name}: median {median:.1e}, p99 {p99:.1e}, most {largest:.1e}")
