"""Each interface at a usual size, and at ten times that size.

Times are CPU times of Turnwatch's processes and ClickHouse, and for `Client` also of the sender.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import msgspec
import uvloop
from msgspec.structs import replace

from benchmarks.speed import systems
from benchmarks.speed.spans import build_otlp_request
from benchmarks.speed.tables import print_table
from benchmarks.speed.traffic import Dialogs, assign_dialog_ids
from tests.support.server import TOKEN, Server, build_environment
from turnwatch import Client
from turnwatch_core.events import End, Labels
from turnwatch_core.files import read_dialogs

USUAL_DIALOGS, FACTOR = 60, 10
OTLP_DIALOGS_PER_REQUEST = 10

Timings = dict[str, float]  # CPU seconds


def run(dialogs: Dialogs, scale: float) -> None:
    factor = max(1.5, FACTOR * scale)  # `retrain` accepts little less than the usual size
    parts = [
        list(islice(assign_dialog_ids(dialogs), count))
        for count in (USUAL_DIALOGS, int(USUAL_DIALOGS * factor))
    ]
    usual, large = (measure_files(part) | measure_server(part) for part in parts)
    turn_counts = [sum(map(len, part)) for part in parts]
    added_count = turn_counts[1] - turn_counts[0]
    print_table(
        ["CPU time", *(f"{count:,} turns" for count in turn_counts), "each further turn"],
        (
            [
                name,
                *(f"{timings[name]:.2f} s" for timings in (usual, large)),
                f"{(large[name] - usual[name]) / added_count * 1e6:,.0f} µs",
            ]
            for name in usual
        ),
    )
    print(f"\n`--help`: {time_command('--help'):.2f} s")


def measure_files(dialogs: Dialogs) -> Timings:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "dialogs.jsonl")
        lines = (
            {"dialog_id": turns[0].dialog_id, "turns": turns, "labels": build_labels(index)}
            for index, turns in enumerate(dialogs)
        )
        path.write_bytes(msgspec.json.Encoder().encode_lines(lines))
        started = time.process_time()
        assert len(list(read_dialogs(path))) == len(dialogs)
        return {
            "reading and masking a file": time.process_time() - started,
            "`score`": time_command("score", path, "--json"),
            "`evaluate`": time_command("evaluate", path),
            "`train --from starter`": time_command(
                "train", path, "--from", "starter", "--out", Path(directory, "model")
            ),
        }


def measure_server(dialogs: Dialogs) -> Timings:
    """After the first, each interface sends texts that the scorer has cached, under new ids."""
    timings: Timings = {}
    senders: dict[str, Callable[[Server, Dialogs], int]] = {
        "the same, texts cached": send_arrays,
        "HTTP, one turn a request, texts cached": send_single_turns,
        "`Client`, texts cached": send_with_client,
        "OTLP, texts cached": send_spans,
    }
    with systems.start_embedded() as server:
        with time_server(timings, "HTTP, arrays of 500"):
            stored_count = send_arrays(server, dialogs)
            wait_for_turns(server, stored_count)
        with time_server(timings, "`retrain`"):
            options = ["--no-promote", "--held-out", 0.4, "--url", server.url]
            command_seconds = time_command("retrain", *options)
        retrain_seconds = timings.pop("`retrain`") + command_seconds
        for index, (name, send) in enumerate(senders.items()):
            renamed = [
                [replace(turn, dialog_id=f"{index}{turn.dialog_id}") for turn in turns]
                for turns in dialogs
            ]
            started = time.process_time()
            with time_server(timings, name):
                stored_count += send(server, renamed)
                sender_seconds = time.process_time() - started
                wait_for_turns(server, stored_count)
            timings[name] += sender_seconds if send is send_with_client else 0
    return {"`retrain`": retrain_seconds} | timings


def build_labels(index: int) -> Labels:
    """Arbitrary: only the time is measured."""
    return Labels(outcome="solved" if index % 2 else "not_solved")


def send_arrays(server: Server, dialogs: Dialogs) -> int:
    """Like every sender, it returns the number of turns that it sent."""
    events = chain.from_iterable(
        [*turns, End(dialog_id=turns[0].dialog_id, outcome=build_labels(index).outcome)]
        for index, turns in enumerate(dialogs)
    )

    async def send() -> None:
        async with systems.open_session(server) as http:
            await systems.send_unthrottled(http, events)

    uvloop.run(send())
    return sum(map(len, dialogs))


def send_single_turns(server: Server, dialogs: Dialogs) -> int:
    uvloop.run(systems.post_sequences(server, "/v1/events", dialogs))
    return sum(map(len, dialogs))


def send_with_client(server: Server, dialogs: Dialogs) -> int:
    client = Client(server.url, TOKEN)
    for turn in chain.from_iterable(dialogs):
        client.turn(
            turn.dialog_id, turn.role, turn.text, intent=turn.intent, activity=turn.activity
        )
    client.close(timeout=300)
    return sum(map(len, dialogs))


def send_spans(server: Server, dialogs: Dialogs) -> int:
    starts = range(0, len(dialogs), OTLP_DIALOGS_PER_REQUEST)
    groups = (dialogs[start : start + OTLP_DIALOGS_PER_REQUEST] for start in starts)
    requests, turn_counts = zip(*map(build_otlp_request, groups), strict=True)
    uvloop.run(systems.post_sequences(server, "/v1/traces", [[body] for body in requests]))
    return sum(turn_counts)


def wait_for_turns(server: Server, turn_count: int) -> None:
    uvloop.run(systems.wait_for_stored_turns(systems.open_database(server), turn_count))


@contextmanager
def time_server(timings: Timings, name: str) -> Iterator[None]:
    before = sum(systems.get_cpu_seconds().values())
    yield
    timings[name] = sum(systems.get_cpu_seconds().values()) - before


def time_command(*arguments: object) -> float:
    before = sum(os.times()[2:4])
    command = [sys.executable, "-m", "turnwatch", *map(str, arguments)]
    environment = build_environment(api_token=TOKEN)
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return sum(os.times()[2:4]) - before
