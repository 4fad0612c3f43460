"""Backups, restores and damaged data directories, through the commands."""

import asyncio
import shutil
import time
import zipfile

import pytest

from tests.support.cluster import Cluster
from tests.support.pipeline import Pipeline, make_request, make_user_turn
from tests.support.receiver import Receiver
from tests.support.scripted import ScriptedServer
from tests.support.server import run_turnwatch, wait_until
from turnwatch.bootstrap import backups, wiring
from turnwatch.bootstrap.embedded import open_embedded_gateway
from turnwatch.bootstrap.recovery import prepare_new_coordinator, recover_state
from turnwatch_core.errors import InputError
from turnwatch_core.messages import Delivered, HandOff, Started, SyncSection
from turnwatch_core.records import Alert
from turnwatch_core.settings import Settings
from turnwatch_storage.writer import Writer
from turnwatch_streams.runtime.cluster.admin import Admin
from turnwatch_streams.runtime.cluster.client import publish_blocking
from turnwatch_streams.runtime.cluster.wire import encode_coordinator_inputs

LIVE = 'policy.mode = "live"\nroute_deadline_seconds = 30\n'
TEXT = "risk 0.3 é😀 ' \" \\ %s"


def set_kill_switch(server, on):
    server.http.put("/v1/kill-switch", json={"on": on}).raise_for_status()


def get_statuses(server):
    handoffs = server.get("/v1/handoffs")["handoffs"]
    return {handoff["dialog_id"]: handoff["status"] for handoff in handoffs}


def get_paged_ids(receiver):
    return {payload["data"].get("dialog_id") for _, payload, _ in receiver.calls} - {None}


def publish_start_record(settings):
    """As a worker does that is started before the restore."""
    with Admin(settings) as admin:
        admin.create_topics()
    inputs = [SyncSection("policy", "{}")]
    publish_blocking(settings, [encode_coordinator_inputs(admin.topics, inputs)])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A stopped server's directory, with a backup from while it ran. `waiting` is held."""
    directory = tmp_path_factory.mktemp("original")
    with ScriptedServer(directory, LIVE) as server:
        server.http.put("/v1/agents/a1", json={"capacity": 5}).raise_for_status()
        server.http.put("/v1/policy", json={"mode": "live", "nps_below": 0}).raise_for_status()
        server.send(make_user_turn(TEXT, "open", customer_id="customer-1"))
        server.wait_for_dialog("open")
    with server:  # so that some state is in checkpoints, and some only in the logs
        set_kill_switch(server, True)
        server.send(make_request("waiting"))
        wait_until(lambda: get_statuses(server))
        result = run_turnwatch("backup", "backup.zip", cwd=directory)
        assert result.returncode == 0, result.stderr
    return directory


@pytest.fixture
def data_directory(original, tmp_path):
    return shutil.copytree(original / "turnwatch-data", tmp_path / "turnwatch-data", symlinks=True)


def test_a_restore_keeps_history_keys_and_controls_and_pages_nobody(original, new_server, tmp_path):
    backup = original / "backup.zip"
    assert backup.stat().st_mode & 0o777 == 0o600
    with Receiver() as receiver:
        server = new_server(tmp_path, LIVE + receiver.config, module="tests.support.scripted")
        if isinstance(server, Cluster):
            publish_start_record(server.build_kafka_settings())
        result = run_turnwatch("restore", backup, cwd=tmp_path, **server.settings)
        assert result.returncode == 0, result.stderr
        with server:
            assert server.wait_for_dialog("open")["turns"][0]["text"] == TEXT
            wait_until(lambda: get_statuses(server) == {"waiting": "cancelled"})
            route = server.http.post("/v1/route", json=make_request("new")).json()
            assert route["cause"] == "kill_switch"
            assert server.get("/v1/policy")["nps_below"] == 0
            set_kill_switch(server, False)
            [(_, payload, _)] = wait_until(lambda: receiver.calls)
            assert (payload["data"]["dialog_id"], payload["data"]["agent_id"]) == ("new", "a1")

            result = run_turnwatch("backup", "again.zip", cwd=tmp_path, **server.settings)
            assert result.returncode == 0, result.stderr
        assert get_paged_ids(receiver) == {"new"}
    hash_key = (original / "turnwatch-data" / "hash-key").read_bytes()
    assert zipfile.Path(tmp_path / "again.zip", "files/hash-key").read_bytes() == hash_key


def test_a_request_that_is_replayed_after_a_restore_pages_nobody():
    pipeline = Pipeline(policy={"mode": "live"})
    pipeline.send(make_request("pending"))
    backed_up_at, pipeline.now = pipeline.now, pipeline.now + 60
    pipeline.submit_to_coordinator(Started(is_from_backup=True))
    pipeline.send(make_request("replayed"), arrival=backed_up_at)
    pipeline.advance_clock(200)
    assert pipeline.coordinator.deliveries == {}
    assert [handoff.status for handoff in pipeline.get_handoffs()] == ["cancelled"] * 2
    pipeline.send(make_request("pending", turn_id="asked again"))
    assert set(pipeline.get_message_ids()) == {"pending"}


def test_a_restore_refuses_a_damaged_file_another_key_and_existing_data(
    original, data_directory, tmp_path
):
    backup, settings = original / "backup.zip", Settings(data_dir=tmp_path / "new")
    content = backup.read_bytes()
    for damaged in (content[: len(content) // 2], content[:60] + bytes(40) + content[100:], b""):
        (tmp_path / "damaged.zip").write_bytes(damaged)
        with pytest.raises(InputError, match="not a whole Turnwatch backup"):
            backups.restore_backup(settings, tmp_path / "damaged.zip")
    with pytest.raises(InputError, match="not the backup's key"):
        backups.restore_backup(Settings(data_dir=settings.data_dir, hash_key="other"), backup)
    with pytest.raises(InputError, match="already holds data"):
        backups.restore_backup(Settings(data_dir=data_directory), backup)
    assert not settings.data_dir.exists()


def truncate_file(path, fraction):
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * fraction)])


@pytest.fixture
def load_state(data_directory, monkeypatch):
    """As a start does. Returns the kill switch, from the coordinator's own state."""
    monkeypatch.setattr(wiring, "build_scorer", lambda settings: Pipeline().scorer)

    async def get_kill_switch(runtime):
        async with runtime.running():
            while runtime.get_lag():
                await asyncio.sleep(0.01)
            return runtime._coordinator_runner._partitions[0].machine._context.state.controls

    def load():
        with open_embedded_gateway(Settings(data_dir=data_directory)) as gateway:
            return asyncio.run(get_kill_switch(gateway.runtime)).kill_switch

    return load


def test_a_damaged_hash_key_is_refused_and_a_damaged_instance_rebuilt(data_directory, load_state):
    hash_key = (data_directory / "hash-key").read_bytes()
    truncate_file(data_directory / "instance", 0)
    for fraction in (0.5, 0):
        truncate_file(data_directory / "hash-key", fraction)
        with pytest.raises(InputError, match=r"hash-key is missing, empty or changed.*a backup"):
            load_state()
    (data_directory / "hash-key").write_bytes(hash_key)
    assert load_state()


@pytest.mark.parametrize("fraction", [0, 0.5])
def test_a_damaged_log_file_is_refused_until_it_is_recovered(data_directory, load_state, fraction):
    truncate_file(data_directory / "logs.sqlite", fraction)
    with pytest.raises(InputError, match=r"logs\.sqlite .*`turnwatch recover`"):
        load_state()
    assert "log was lost" in "".join(recover_state(Settings(data_dir=data_directory)))
    assert load_state()


def test_a_waiting_customer_survives_a_damaged_checkpoint(data_directory, load_state, tmp_path):
    for path in data_directory.glob("clickhouse/data/data/turnwatch/checkpoints/*/data.bin"):
        truncate_file(path, 0.5)
    with pytest.raises(InputError, match=r"checkpoints has lost rows.*`turnwatch recover`"):
        load_state()
    assert "coordinator was rebuilt" in run_turnwatch("recover", cwd=tmp_path).stdout
    with Receiver() as receiver, ScriptedServer(tmp_path, LIVE + receiver.config) as server:
        route = server.http.post("/v1/route", json=make_request("new")).json()
        assert route["cause"] == "kill_switch"
        set_kill_switch(server, False)
        wait_until(lambda: get_paged_ids(receiver) == {"waiting", "new"})


def test_a_rebuilt_coordinator_delivers_a_supervisors_handoff_in_shadow_mode(database):
    lost, rebuilt = Pipeline(now=time.time()), Pipeline(now=time.time())
    lost.send(make_user_turn())
    lost.run_command(HandOff, "d", lost.now, via=lost.submit)
    alert = Alert(alert_id="a", kind="storm", title="", detail="", since=lost.now)
    Writer(database).write([*lost.records, alert])
    rebuilt.submit_to_coordinator(*prepare_new_coordinator(database, rebuilt.settings))
    assert rebuilt.get_message_ids() == lost.get_message_ids() != {}
    assert database.execute("SELECT state FROM alerts FINAL") == [("resolved",)]


@pytest.mark.parametrize("reports_pickup", [False, True])
def test_a_rebuilt_coordinator_keeps_an_offer_that_awaits_pickup(database, reports_pickup):
    policy = {"mode": "live", "reports_pickup": reports_pickup}
    lost, rebuilt = (Pipeline(now=time.time(), policy=policy) for _ in range(2))
    lost.send(make_request())
    lost.submit_to_coordinator(Delivered(lost.get_message_ids()["d"], "delivered"))
    Writer(database).write(lost.records)
    rebuilt.submit_to_coordinator(*prepare_new_coordinator(database, rebuilt.settings))
    assert bool(rebuilt.get_message_ids()) == reports_pickup
