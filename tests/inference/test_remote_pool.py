"""`turnwatch infer --processes`, as real processes."""

import re
import subprocess
import sys
from contextlib import contextmanager
from random import Random

import psutil
import pytest
from msgspec.structs import replace

from tests.inference.test_model_serving import assert_same, create_random_turns, create_request
from tests.support.server import TOKEN, build_environment
from turnwatch_core.errors import UnavailableError
from turnwatch_inference.engine.loading import load_scorer
from turnwatch_inference.manifest import STARTER
from turnwatch_inference.remote.client import RemoteScorer

_EXIT_TIMEOUT_SECONDS = 30


@contextmanager
def run_worker():
    command = [sys.executable, "-m", "turnwatch", "infer", "--port", "0", "--processes", "2"]
    with psutil.Popen(
        command,
        env=build_environment(api_token=TOKEN),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as worker:
        try:
            yield worker, ("127.0.0.1", int(re.search(r"\d+$", worker.stdout.readline())[0]))
        finally:
            if worker.poll() is None:
                worker.kill()


def get_serving_processes(worker):
    return [child for child in worker.children() if child.net_connections("tcp")]


def test_callers_are_spread_over_processes_that_exit_with_their_parent():
    turns = [replace(turn, turn_id="t") for turn in create_random_turns(Random(0), 12)]
    [expected] = load_scorer().score([create_request("d", turns)])
    with run_worker() as (worker, address):
        scorers = [RemoteScorer(address, TOKEN, STARTER) for _ in range(4)]
        processes = get_serving_processes(worker)
        assert [
            len({one.raddr for one in process.net_connections("tcp")}) for process in processes
        ] == [2, 2]
        for start, end in (0, 5), (5, 12):
            for scorer in scorers:
                [actual] = scorer.score([create_request("d", turns, start, end)])
                assert_same(actual, expected[start:end])
        worker.kill()
        worker.communicate(timeout=_EXIT_TIMEOUT_SECONDS)  # the processes share its pipes


def test_the_worker_exits_with_an_error_when_a_process_dies():
    with run_worker() as (worker, address):
        scorer = RemoteScorer(address, TOKEN, STARTER)
        [process] = get_serving_processes(worker)
        process.kill()
        _, stderr = worker.communicate(timeout=_EXIT_TIMEOUT_SECONDS)
        with pytest.raises(UnavailableError):
            scorer.score([])
    assert worker.returncode == 1
    assert f"inference process {process.pid} exited with code -9" in stderr
