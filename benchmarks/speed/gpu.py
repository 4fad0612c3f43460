"""From text through `turnwatch infer`, against a stock encoder, and the cost of each stage.

Each part runs in processes of its own, and one that fails does not stop the others.
Without a GPU, only the profile runs. Its share for the host gives a calculated rate.
"""

import gc
import os
import re
import secrets
import subprocess
import sys
import traceback
from collections.abc import Callable
from functools import partial
from itertools import count, cycle, repeat

from msgspec.structs import replace

from benchmarks.speed import scorer_profile
from benchmarks.speed.baselines import stock_encoder
from benchmarks.speed.processes import Measure, print_total_rates
from benchmarks.speed.traffic import Calls, Dialogs, create_steady_calls
from turnwatch_inference.engine.devices import has_nvidia_driver
from turnwatch_inference.manifest import STARTER
from turnwatch_inference.remote.client import RemoteScorer

CORE_COUNT = os.cpu_count() or 1
TURNS_PER_PROCESS = 49_152
STOCK_PROCESS_COUNT = 4  # each tokenises on several cores; enough to keep the device busy


def run(dialogs: Dialogs) -> None:
    gc.freeze()  # as the servers do
    parts = [partial(print_total_rates, lambda *_: scorer_profile.print_profile(dialogs), 1)]
    if has_nvidia_driver():
        texts = [
            request.turns[-1].text or ""
            for requests in create_steady_calls(dialogs, 1024, TURNS_PER_PROCESS)
            for request in requests
        ]
        print(f"  {len(set(texts)) / len(texts):.0%} of each process's texts are distinct")
        parts += [
            partial(measure_worker, dialogs, CORE_COUNT),
            partial(print_total_rates, partial(stock_encoder.run_plain, texts), 1),
            partial(
                print_total_rates, partial(stock_encoder.run_graphed, texts), STOCK_PROCESS_COUNT
            ),
        ]
    succeeded = [try_part(part) for part in parts]
    if not all(succeeded):
        sys.exit("a part of the benchmark failed")


def try_part(run_part: Callable[[], None]) -> bool:
    sys.stdout.flush()  # or a forked process would print the buffer again
    try:
        run_part()
    except Exception:
        traceback.print_exc()
        return False
    return True


def measure_worker(dialogs: Dialogs, process_count: int) -> None:
    """Each process has one caller, which runs on the same cores."""
    token = secrets.token_hex()
    options = ["--port", "0", "--memory", "0.25", "--processes", str(process_count)]
    with subprocess.Popen(
        [sys.executable, "-m", "turnwatch", "infer", "--host", "127.0.0.1", *options],
        env=os.environ | {"TURNWATCH_API_TOKEN": token},
        stdout=subprocess.PIPE,
        text=True,
    ) as worker:
        try:
            banner = worker.stdout.readline().strip()
            print(f"  {banner}, in {process_count} processes", flush=True)
            address = "127.0.0.1", int(re.search(r"\d+$", banner)[0])
            print_total_rates(partial(run_caller, dialogs, address, token), process_count)
        finally:
            worker.terminate()


def run_caller(
    dialogs: Dialogs, address: tuple[str, int], token: str, index: int, measure: Measure
) -> None:
    scorer = RemoteScorer(address, token, STARTER)

    def score_calls(calls: Calls) -> int:
        turn_count = sum(sum(map(len, scorer.score(requests))) for requests in calls)
        scorer.forget({request.key for requests in calls for request in requests})
        return turn_count

    def measure_calls(name: str, size: int, turn_count: int, is_cached: bool = True) -> None:
        # `grammar` is part of the text cache's key, so each measurement starts with no hits.
        grammars = repeat(name) if is_cached else map(str, count())
        tagged = (
            [replace(turn, grammar=next(grammars)) for turn in turns] for turns in cycle(dialogs)
        )
        calls = create_steady_calls(tagged, size, turn_count)
        gc.freeze()
        measure(f"turnwatch infer: {name}", partial(score_calls, calls))

    score_calls(create_steady_calls(reversed(dialogs), 512, 2048))  # warm-up
    measure_calls("a caller for each process, batches of 1,024", 1024, TURNS_PER_PROCESS)
    measure_calls("the same, with no text in the cache", 1024, TURNS_PER_PROCESS, is_cached=False)
    measure_calls("batches of 256", 256, TURNS_PER_PROCESS // 2)
    measure_calls("batches of 32", 32, TURNS_PER_PROCESS // 12)
    measure_calls("one caller alone, with 1,024", 1024, 0 if index else TURNS_PER_PROCESS // 2)
