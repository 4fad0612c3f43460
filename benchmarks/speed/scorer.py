"""The scorer on one core, from text to predictions, against int8 all-MiniLM-L6-v2 alone.

Times are CPU times. No dialog is scored twice in a measurement, which starts with empty caches.
"""

import gc
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path
from statistics import mean, median

import numpy as np
from huggingface_hub import hf_hub_download
from msgspec.structs import replace
from tokenizers import Tokenizer

from benchmarks.speed.traffic import Calls, Dialogs, live_calls
from turnwatch_core.messages import Entry
from turnwatch_core.scoring import ScoreRequest
from turnwatch_core.settings import Settings
from turnwatch_inference.engine.loading import load_onnx_scorer
from turnwatch_inference.engine.onnx_session import create_session
from turnwatch_inference.manifest import STARTER
from turnwatch_streams.step import DialogStep

DIALOG_COUNT, LENGTHS = 512, range(20, 31)
BASELINE_MODEL, BASELINE_BATCH_SIZE = "Xenova/all-MiniLM-L6-v2", 32
ROUND_COUNT = 32

Tasks = list[Callable[[], None]]


def run(dialogs: Dialogs) -> None:
    gc.freeze()  # as the servers do
    usual = [turns for turns in dialogs if len(turns) in LENGTHS][:DIALOG_COUNT]
    texts = [turn.text or "" for turns in usual for turn in turns]
    distinct = list(dict.fromkeys(texts))
    share = len(distinct) / len(texts)
    print(
        f"  {len(usual):,} dialogs of {mean(map(len, usual)):.0f} turns; {share:.0%} distinct texts"
    )
    seconds = time_interleaved(
        {
            "int8 all-MiniLM-L6-v2 alone, batched by length": create_baseline_tasks(texts),
            "the same, reading each distinct text once": create_baseline_tasks(distinct),
            "16 turns a batch": create_scorer_tasks(live_calls(usual, 16)),
            "256 turns a batch": create_scorer_tasks(live_calls(usual, 256)),
            "the same, text cache emptied after each batch": create_scorer_tasks(
                live_calls(usual, 256), keeps_texts=False
            ),
        }
    )
    baseline_seconds = next(iter(seconds.values()))
    for name, total in seconds.items():
        print(f"  {name:48}{len(texts) / total:8,.0f} turns/s {baseline_seconds / total:6.2f}x")
    scorer = load_onnx_scorer(STARTER)
    for name in "one turn alone", "the same, its text cached":
        times = [time_call(scorer.score, requests) for requests in live_calls(usual[:16], 1)]
        print(f"  {name}: {1000 * median(times):.2f} ms")
    print(f"  turn 25,000 of a dialog costs {compare_late_with_early_turns(dialogs):.2f}x turn 100")


def time_interleaved(tasks_by_name: dict[str, Tasks]) -> dict[str, float]:
    """In rounds, so that a change in the machine's load affects all alike."""
    seconds = dict.fromkeys(tasks_by_name, 0.0)
    for index in range(ROUND_COUNT):
        for name, tasks in tasks_by_name.items():
            start, end = (len(tasks) * bound // ROUND_COUNT for bound in (index, index + 1))
            seconds[name] += sum(map(time_call, tasks[start:end]))
    return seconds


def create_baseline_tasks(texts: list[str]) -> Tasks:
    """From text to token states, with no pooling and no dialog model."""
    tokenizer = Tokenizer.from_file(hf_hub_download(BASELINE_MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    graph = Path(hf_hub_download(BASELINE_MODEL, "onnx/model_quantized.onnx"))
    session = create_session(graph.read_bytes())

    def encode_texts(batch: list[str]) -> None:
        sequences = [tokenizer.encode(text).ids for text in batch]
        ids = np.array([one + [0] * (len(sequences[-1]) - len(one)) for one in sequences])
        inputs = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
        session.run(None, inputs)

    ordered = sorted(texts, key=lambda text: len(tokenizer.encode(text)))
    starts = range(0, len(ordered), BASELINE_BATCH_SIZE)
    return [partial(encode_texts, ordered[start : start + BASELINE_BATCH_SIZE]) for start in starts]


def create_scorer_tasks(calls: Calls, keeps_texts: bool = True) -> Tasks:
    scorer = load_onnx_scorer(STARTER)

    def score_requests(requests: list[ScoreRequest]) -> None:
        scorer.score(requests)
        if not keeps_texts:
            scorer.utterances.clear()

    return [partial(score_requests, requests) for requests in calls]


def compare_late_with_early_turns(dialogs: Dialogs) -> float:
    """Through the whole step, checkpoints included, over the 480 turns from each position."""
    step = DialogStep(load_onnx_scorer(STARTER), Settings())
    turns = list(islice(chain.from_iterable(dialogs), 96))  # so that every text is cached
    entries: Iterator[Entry] = (
        Entry(index, 0.0, [replace(turn, dialog_id="long", turn_id=str(index), timestamp=None)])
        for index, turn in enumerate(cycle(turns))
    )

    def time_turns(skipped_count: int) -> float:
        step.apply(list(islice(entries, skipped_count)))
        timed = islice(entries, 480)
        return time_call(lambda: [(step.apply([entry]), step.collect_changes()) for entry in timed])

    early = time_turns(100)
    return time_turns(25_000 - 580) / early


def time_call(function: Callable[..., object], *arguments: object) -> float:
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started
