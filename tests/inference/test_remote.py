"""The inference worker, over real sockets."""

import errno
import random
import re
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.support.dialogs import write_dialogs
from tests.support.pipeline import START, make_bot_turn, make_end, make_user_turn
from tests.support.scorer import ScriptedScorer
from tests.support.server import TOKEN, build_environment
from turnwatch.services.learning.archives import verify_scorer
from turnwatch_core.errors import InputError
from turnwatch_core.events import Turn, parse_event
from turnwatch_core.files import read_dialogs
from turnwatch_core.isolation import MODEL_FAILED
from turnwatch_core.messages import Entry
from turnwatch_core.records import ScoredTurn
from turnwatch_core.scoring import ScoreRequest
from turnwatch_core.settings import Settings
from turnwatch_core.tallies import Tallies
from turnwatch_inference.engine.loading import load_scorer
from turnwatch_inference.manifest import STARTER
from turnwatch_inference.remote import protocol
from turnwatch_inference.remote.client import RemoteScorer
from turnwatch_inference.remote.server import InferenceServer
from turnwatch_streams.runtime.adapters import StepAdapter
from turnwatch_streams.step import DialogStep


def serve_in_thread(load, **options):
    listener = socket.create_server(("127.0.0.1", 0))
    server = InferenceServer(load, TOKEN, **options)
    threading.Thread(target=server.run, args=[listener], daemon=True).start()
    return listener.getsockname()


def collect_predictions(scorer, batches):
    step = DialogStep(scorer, Settings())
    adapter = StepAdapter(lambda: step, loader=None)
    entries = (Entry(offset, START, batch) for offset, batch in enumerate(batches))
    outputs = (adapter.apply_batches([(step, [entry])])[0] for entry in entries)
    return [
        record.prediction
        for output in outputs
        for record in output.records
        if isinstance(record, ScoredTurn)
    ]


def generate_reordered_batches(seed):
    rng = random.Random(seed)
    for index in range(300):
        events = [
            rng.choice([make_user_turn, make_bot_turn])(
                "hi",
                dialog_id,
                turn_id=f"{seed}-{index}",
                timestamp=index + rng.choice([9] * 9 + [0]),
            )
            for dialog_id in rng.sample("abcde", 3)
        ]
        yield list(map(parse_event, events + [make_end("a")] * (index % 50 == 0)))


@pytest.mark.parametrize("max_windows", [2, 100])
def test_callers_with_the_same_dialog_ids_get_their_own_scores_through_evictions(max_windows):
    address = serve_in_thread(lambda _: ScriptedScorer(), max_windows=max_windows)

    def run_client(seed):
        return collect_predictions(
            RemoteScorer(address, TOKEN, STARTER), generate_reordered_batches(seed)
        )

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(run_client, range(3)))
    assert results == [
        collect_predictions(ScriptedScorer(), generate_reordered_batches(index))
        for index in range(3)
    ]


def test_only_new_turns_are_sent(monkeypatch):
    scorer = RemoteScorer(serve_in_thread(lambda _: ScriptedScorer()), TOKEN, STARTER)
    sent, encode = [], protocol.encode
    monkeypatch.setattr(
        protocol, "encode", lambda message: sent.append(encode(message)) or sent[-1]
    )
    collect_predictions(
        scorer, ([parse_event(make_user_turn("marker", turn_id=str(index)))] for index in range(40))
    )
    assert b"".join(sent).count(b"marker") == 40


def test_a_wrong_token_and_a_damaged_model_are_refused(tmp_path):
    address = serve_in_thread(load_scorer)
    with pytest.raises(InputError, match="another TURNWATCH_API_TOKEN"):
        RemoteScorer(address, "wrong", STARTER)
    damaged = shutil.copytree(STARTER, tmp_path / "model")
    (damaged / "weights.safetensors").write_bytes(b"broken")
    with pytest.raises(InputError, match="damaged"):
        RemoteScorer(address, TOKEN, damaged)


def test_a_promoted_model_passes_its_trial_through_the_worker():
    scorer = RemoteScorer(serve_in_thread(load_scorer), TOKEN, STARTER)
    assert verify_scorer(scorer) is scorer


def test_a_request_that_the_worker_cannot_read_is_refused_and_not_retried():
    scorer = RemoteScorer(serve_in_thread(lambda _: ScriptedScorer()), TOKEN, STARTER)
    with pytest.raises(InputError, match="dialog_id"):
        scorer.score([ScoreRequest(("", 0, 0), 0, Tallies(), [Turn("", "user", "hi", "0")], 0)])


def test_a_refused_dialog_does_not_stop_the_others():
    scorer = RemoteScorer(serve_in_thread(lambda _: ScriptedScorer()), TOKEN, STARTER)
    batch = [Turn("", "user", "hi", "0"), parse_event(make_user_turn("risk 0.7", turn_id="0"))]
    refused, scored = collect_predictions(scorer, [batch])
    assert (refused.reasons, scored.risk) == ([MODEL_FAILED], 0.7)


def test_the_worker_accepts_connections_after_an_accept_error():
    listener = socket.create_server(("127.0.0.1", 0))
    errors = [OSError(errno.EMFILE, "Too many open files"), ConnectionAbortedError()]

    def accept_after_errors():
        if errors:
            raise errors.pop()
        return listener.accept()

    failing_listener = SimpleNamespace(accept=accept_after_errors, fileno=listener.fileno)
    server = InferenceServer(lambda _: ScriptedScorer(), TOKEN)
    threading.Thread(target=server.run, args=[failing_listener], daemon=True).start()
    with socket.create_connection(listener.getsockname(), timeout=5) as sock:
        assert sock.recv(1)  # the start of the challenge


def test_a_worker_killed_between_turns_changes_no_score(tmp_path):
    write_dialogs(tmp_path / "d.jsonl")
    dialogs = [dialog for dialog in read_dialogs(tmp_path / "d.jsonl") if len(dialog.turns) >= 8]
    batches = [[dialog.turns[index] for dialog in dialogs] for index in range(8)]
    workers = []

    def start_worker(port):
        command = [sys.executable, "-m", "turnwatch", "infer", "--port", str(port)]
        workers.append(
            subprocess.Popen(
                command, env=build_environment(api_token=TOKEN), stdout=subprocess.PIPE
            )
        )

    def generate_batches_with_crash():
        yield from batches[:4]
        workers[0].kill()
        workers[0].wait()
        start_worker(port)
        yield from batches[4:]

    try:
        start_worker(0)
        port = int(re.search(rb":(\d+)$", workers[0].stdout.readline().strip())[1])
        remote = collect_predictions(
            RemoteScorer(("127.0.0.1", port), TOKEN, STARTER), generate_batches_with_crash()
        )
    finally:
        for worker in workers:
            worker.kill()
    local = collect_predictions(load_scorer(), batches)
    assert [prediction.risk for prediction in remote] == pytest.approx(
        [prediction.risk for prediction in local], abs=1e-5
    )


def test_the_engine_and_worker_import_on_a_bare_machine():
    script = (
        "import sys, turnwatch_inference.engine.loading, turnwatch_inference.remote.server;"
        "print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "onnxruntime" in imported
    assert not {"torch", "fastapi", "faust", "kafka", "clickhouse_driver", "pydantic"} & set(
        imported
    )
