"""From the API to each service, on Kafka. The console's test covers the embedded runtime."""

import asyncio
import time
from datetime import UTC, datetime

import pytest

from tests.notifications.services import SECRETS, SMTP_PASSWORD, make_target
from tests.support.pipeline import make_bot_turn, make_end, make_request, make_user_turn
from tests.support.server import wait_until
from turnwatch.bootstrap import wiring
from turnwatch_core.notifications.messages import Notification
from turnwatch_core.notifications.schedule import get_due_period
from turnwatch_core.notifications.targets import DigestSchedule
from turnwatch_core.sections import NOTIFICATIONS
from turnwatch_core.settings import Settings
from turnwatch_storage.database import Database

CONFIG = f"""
[policy]
mode = "live"
reports_pickup = true
[notifications.from-file]
kind = "pagerduty"
secret = "{SECRETS["pagerduty"]}"
console_url = "https://c.test"
events = ["kill_switch"]
"""


@pytest.fixture(scope="module")
def server(new_cluster, tmp_path_factory, vendors, mailpit, receiver):
    directory, module = tmp_path_factory.mktemp("notify"), "tests.notifications.services"
    with new_cluster(directory, CONFIG + receiver.config, module=module) as server:
        wait_until(lambda: server.http.get("/v1/notifications").is_success)
        yield server


def put_target(server, name, target):
    response = server.http.put(f"/v1/notifications/{name}", json=target)
    assert response.is_success, response.text


def send_test(server, name):
    results = server.http.post(f"/v1/notifications/{name}/test").raise_for_status().json()
    return {result["recipient"]: result["error"] for result in results["results"]}


def get_status(server, name):
    return next(one for one in server.get("/v1/notifications")["targets"] if one["name"] == name)


def test_a_secret_is_kept_by_an_edit_and_shown_nowhere(server, mailpit):
    recipient = "test@example.com"
    target = mailpit.make_target(recipient, "refused@elsewhere.test", events=[])
    put_target(server, "mail", target)
    del target["secret"]
    put_target(server, "mail", target | {"wait_seconds": 10})
    errors = send_test(server, "mail")
    assert errors[recipient] is None and "550" in errors["refused@elsewhere.test"]
    assert len(mailpit.list_messages(recipient)) == 1
    wait_until(lambda: len(get_status(server, "mail")["results"]) == 2)

    moved = target | {"smtp": target["smtp"] | {"port": 1}}
    refusal = server.http.put("/v1/notifications/mail", json=moved)
    assert (refusal.status_code, "password" in refusal.text) == (422, True)

    wait_until(lambda: "test_notification" in server.http.get("/v1/actions").text)
    paths = ("notifications", "actions", "settings/notifications/revisions")
    texts = [server.http.get(f"/v1/{path}").raise_for_status().text for path in paths]
    texts += [log.read_text() for log in server.directory.glob("*.log")]
    database = Database(server.get_clickhouse_url())
    texts += [
        str(database.execute(f"SELECT * FROM {one}")) for one in ("settings_sections", "actions")
    ]
    assert not [text for text in texts if SMTP_PASSWORD in text or SECRETS["pagerduty"] in text]


def test_a_stalled_target_delays_no_handoff_and_no_other_target(server, vendors, receiver):
    dialog_id = "waits"
    put_target(server, "stalled", make_target(secret=SECRETS["slack"] + "Stalled"))
    put_target(server, "teams", make_target("teams", events=["long_wait"], wait_seconds=0))
    server.http.put("/v1/kill-switch", json={"on": True}).raise_for_status()
    wait_until(lambda: vendors.stalled_count and vendors.get_payloads("pagerduty"))
    server.http.put("/v1/kill-switch", json={"on": False}).raise_for_status()
    server.send(make_request(dialog_id))
    wait_until(lambda: receiver.get_calls(dialog_id))
    wait_until(lambda: vendors.get_payloads("pagerduty")[1:])
    actions = [payload["event_action"] for payload in vendors.get_payloads("pagerduty")]
    assert actions == ["trigger", "resolve"]
    [card] = wait_until(lambda: vendors.get_payloads("powerplatform"))
    assert f"#/dialog?dialog={dialog_id}&" in card["attachments"][0]["content"]["actions"][0]["url"]
    assert server.http.delete("/v1/notifications/stalled").is_success
    assert server.http.post("/v1/notifications/stalled/test").status_code == 404


def test_a_digest_reports_its_bots_and_attaches_the_page(server, mailpit):
    """The schedule is tested on the coordinator's clock; this is what it then has sent."""
    now, recipient = time.time(), "digest@example.com"
    for dialog_id, bot_id in {"1": "shop", "2": "shop", "3": "bank"}.items():
        fields = {"dialog_id": dialog_id, "bot_id": bot_id, "timestamp": now - 86_400}
        turns = make_user_turn(history=True, **fields), make_bot_turn(history=True, **fields)
        server.send(*turns, make_end(**fields))
    wait_until(lambda: len(server.get("/v1/dialogs", state="closed")["dialogs"]) == 3)
    targets = NOTIFICATIONS.validate({"leads": mailpit.make_target(recipient, bots=["shop"])})
    period = get_due_period(DigestSchedule(period="daily", time="00:00"), now)
    encoded = NOTIFICATIONS.encode(targets, b"key")
    notification = Notification("leads", "digest", "digest-1", now, period, recipient, encoded)
    url = server.get_clickhouse_url()
    destination = wiring.build_notification_destination(Settings(), url, b"key")
    asyncio.run(destination.send(None, "digest-1", notification))

    [message] = mailpit.list_messages(recipient)
    day = datetime.fromtimestamp(now - 86_400, UTC).date()
    assert message["Subject"] == f"[Turnwatch] Insights for {day}: shop"
    assert "Dialogs: 2" in message["Text"]
    query = message["Text"].split("#/insights?")[1].strip()
    assert server.http.get(f"/v1/insights?{query}").json()["figures"]["dialogs"]["value"] == 2
    [part] = message["Attachments"]
    page = mailpit.get(f"message/{message['ID']}/part/{part['PartID']}").text
    assert "shop" in page and "bank" not in page
