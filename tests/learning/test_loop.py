"""Drift, alert, retraining, promotion and rollback under live traffic, in both runtimes."""

import itertools
import json
import random
import shutil
import threading
import time
from contextlib import contextmanager

import pytest

from tests.support.pipeline import make_bot_turn, make_end, make_feedback, make_user_turn
from tests.support.server import TOKEN, run_turnwatch, wait_until
from turnwatch_inference.manifest import STARTER

USUAL = ["where", "is", "my", "order", "please", "help", "with", "the", "bill", "today"]
# A product line that the starter has never heard of. Its bot cannot handle a "zorblat".
NOVEL = ["quuxel", "frobnik", "wibblor", "snarfle", "glorpin", "vexmoth", "plindor", "kravix"]


def generate_dialogs(prefix, count, words):
    """Each dialog's events, and its outcome."""
    rng = random.Random(prefix)
    for number in range(count):
        dialog_id, fails = f"{prefix}{number}", number % 3 == 0
        text = " ".join(rng.sample(words, 3) + ["zorblat"] * (fails and words is NOVEL))
        turns = [
            make_user_turn(text, dialog_id, bot_id="shop"),
            make_bot_turn("One moment.", dialog_id),
            make_end(dialog_id),
        ]
        yield turns, make_feedback(dialog_id, outcome="not_solved" if fails else "solved")


def send_labelled_dialogs(server, dialogs):
    server.send(*(event for turns, label in dialogs for event in (*turns, label)))


@contextmanager
def send_background_turns(server):
    """Four long dialogs that go on throughout. Gives the ids of the turns that were accepted."""
    accepted, stop = [], threading.Event()

    def send_turns():
        for number in itertools.takewhile(lambda _: not stop.wait(0.25), itertools.count()):
            speaker = make_user_turn if number // 4 % 2 else make_bot_turn
            server.send(speaker("hello", f"live{number % 4}", turn_id=f"t{number}"))
            accepted.append(f"t{number}")

    thread = threading.Thread(target=send_turns)
    thread.start()
    try:
        yield accepted
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join()


def run_doctor(server):
    return run_turnwatch("doctor", cwd=server.directory, **server.settings).stdout


def check_watch_list(server):
    examples = ["help with the bill", "my bill today", "the bill please, jo@example.com"]
    body = {"examples": examples, "action": "alert"}
    preview = server.http.post("/v1/watchlists/preview", json=body).raise_for_status().json()
    assert preview["matched"] and all("bill" in match["text"] for match in preview["matches"])
    refused = server.http.put("/v1/watchlists/bills", json=body | {"examples": ["?"] * 3})
    assert refused.status_code == 422 and "examples" in refused.text
    action = server.http.put("/v1/watchlists/bills", json=body).raise_for_status().json()
    [stored] = wait_until(lambda: server.get("/v1/watchlists")["watchlists"])
    assert action["kind"] == "set_watch_list" and "jo@" not in json.dumps([action, stored])

    def find_alerts():
        server.send(make_user_turn("my bill today", "watched"))
        return [alert for alert in server.get("/v1/alerts")["alerts"] if alert["kind"] == "watch"]

    [alert] = wait_until(find_alerts)
    path = f"/v1/alerts/{alert['alert_id']}/examples"
    [example] = wait_until(lambda: server.get(path)["examples"])
    assert example["text"].startswith("my bill today")
    server.http.post("/v1/erasures", json={"dialog_id": "watched"}).raise_for_status()
    assert server.get(path)["examples"] == []


def test_from_drift_to_rollback_nothing_is_lost(new_server, tmp_path):
    policy = {"policy__mode": "live", "policy__risk_threshold": 0.6}
    policy |= {"policy__queues__trial__mode": "shadow"}
    with new_server(tmp_path / "server", remember_seconds=1, **policy) as server:

        def run_command(*arguments):
            return run_turnwatch(*arguments, "--url", server.url, "--token", TOKEN, cwd=tmp_path)

        def list_drift_alerts():
            return [
                alert for alert in server.get("/v1/alerts")["alerts"] if alert["kind"] == "drift"
            ]

        def count_learnt_dialogs(version):
            reports = server.get("/v1/models")["learners"]
            return sum(one["dialogs"] for one in reports if one["model_version"] == version)

        def wait_for_model(version):
            return wait_until(lambda: server.get("/v1/models")["latest_scored_by"] == version, 90)

        starter = server.get("/v1/models")["serving"]
        with send_background_turns(server) as accepted:
            send_labelled_dialogs(server, generate_dialogs("usual", 150, USUAL))
            server.wait_for_dialog("usual149", turns=2)
            assert list_drift_alerts() == []

            novel = list(generate_dialogs("novel", 200, NOVEL))
            server.send(*(event for turns, _ in novel for event in turns))
            [alert] = wait_until(list_drift_alerts, 60)
            assert "unknown_words" in {
                finding["signal"] for finding in alert["evidence"]["findings"]
            }
            assert (alert["bot_id"], alert["evidence"]["cure"]) == ("shop", "retrain")
            assert all(example.startswith("novel") for example in alert["examples"])

            rows = [f"{label['dialog_id']},{label['outcome']}\n" for _, label in novel]
            (tmp_path / "survey.csv").write_text("".join(["id,outcome\n", *rows, "typo,solved"]))
            assert (
                "Labelled 200 dialogs.\n1 ids name no" in run_command("labels", "survey.csv").stdout
            )
            wait_until(lambda: server.get("/v1/dialogs/novel199")["labels"].get("outcome"))
            wait_until(lambda: count_learnt_dialogs(starter) > 300, 60)

            assert "350 dialogs" in run_command("export", "dialogs.jsonl").stdout
            retrained = run_command("retrain")
            assert "Promoted" in retrained.stdout, retrained.stdout + retrained.stderr
            assert "350 used as labelled" in retrained.stdout
            assert "With risk_threshold = 0.6, of 350 recent dialogs" in retrained.stdout
            overview = json.loads(run_command("models", "--json").stdout)
            challenger, [mapping] = overview["serving"], overview["thresholds"]
            assert challenger != starter and mapping["effective"] > 0.6
            backtest = run_command("backtest", "dialogs.jsonl", "--include-live", "--json")
            assert json.loads(backtest.stdout)["model_version"] == challenger
            assert challenger in run_doctor(server)
            wait_for_model(challenger)
            later = list(generate_dialogs("later", 100, NOVEL))
            server.send(*(event | {"queue": "trial"} for turns, _ in later for event in turns))
            wait_until(
                lambda: [alert["state"] for alert in list_drift_alerts()] == ["resolved"], 60
            )
            failing = server.wait_for_dialog("later99", turns=2)
            assert (failing["threshold"], failing["category"]) == (
                pytest.approx(mapping["effective"]),
                None,
            )
            assert "that the serving model scored" in " ".join(run_command("models").stdout.split())
            time.sleep(2)  # the learner must get these labels from storage
            server.send(*(label for _, label in later))
            wait_until(lambda: count_learnt_dialogs(challenger) > 90, 60)
            assert "Learner in charge" in run_command("models").stdout

            broken = shutil.copytree(STARTER, tmp_path / "broken")
            (broken / "weights.safetensors").write_bytes(b"not weights")
            refused = run_command("promote", broken)
            assert refused.returncode == 2 and "damaged" in refused.stderr
            assert server.get("/v1/models")["serving"] == challenger

            assert f"Rolled back to {starter}" in run_command("rollback").stdout
            wait_for_model(starter)
            assert f"Promoted {starter}" in run_command("promote", starter).stdout
            assert "neither a directory nor a version" in run_command("promote", "rssn-typo").stderr
            assert run_command("promote", challenger).returncode == 0
            wait_for_model(challenger)

        dialogs = [
            server.wait_for_dialog(f"live{index}", len(accepted[index::4])) for index in range(4)
        ]
        turns = [turn for dialog in dialogs for turn in dialog["turns"]]
        assert sorted(turn["turn_id"] for turn in turns) == sorted(accepted)
        assert {turn["model_version"] for turn in turns} == {starter, challenger}

        check_watch_list(server)
        server.kill()
        shutil.rmtree(server.directory / "turnwatch-data" / "models")  # as on another machine
        server.start()
        server.send(make_user_turn("help with the bill", "after"))
        after = server.wait_for_dialog("after")
        assert (after["model_version"], after["tags"]) == (challenger, ["bills"])
        assert server.http.delete("/v1/watchlists/bills").status_code == 200
        assert len(list_drift_alerts()) == 1
