"""Runs a measurement in several processes at once. The caller must not have initialised CUDA."""

import multiprocessing
import time
from collections import defaultdict
from collections.abc import Callable
from multiprocessing.connection import wait

_CONTEXT = multiprocessing.get_context("fork")  # the processes share the dialogs
_TIMEOUT_SECONDS = 600

# Takes a name and a function that returns its number of turns. All processes start it together.
Measure = Callable[[str, Callable[[], int]], None]


def print_total_rates(run_process: Callable[[int, Measure], None], process_count: int) -> None:
    """For each name: all processes' turns, over the time from the first start to the last end."""
    barrier, samples = _CONTEXT.Barrier(process_count), _CONTEXT.SimpleQueue()

    def measure(name: str, work: Callable[[], int]) -> None:
        barrier.wait()
        started = time.monotonic()
        samples.put((name, (work(), started, time.monotonic())))
        barrier.wait()

    processes = [
        _CONTEXT.Process(target=run_process, args=(index, measure), daemon=True)
        for index in range(process_count)
    ]
    for process in processes:
        process.start()
    results, deadline = defaultdict(list), time.monotonic() + _TIMEOUT_SECONDS
    try:
        while any(process.is_alive() for process in processes) or not samples.empty():
            if samples.empty():
                wait([process.sentinel for process in processes if process.is_alive()], 0.2)
                if any(process.exitcode for process in processes) or time.monotonic() > deadline:
                    raise RuntimeError("a benchmark process failed or timed out")
                continue
            name, sample = samples.get()
            results[name].append(sample)
            if len(results[name]) == process_count:
                counts, starts, ends = zip(*results[name], strict=True)
                rate = sum(counts) / (max(ends) - min(starts))
                print(f"  {name:72}{rate:9,.0f} turns/s", flush=True)
    finally:
        for process in processes:
            process.kill()
