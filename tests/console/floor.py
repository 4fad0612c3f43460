"""The settings and events that the browser tests share. The tests dictate each turn's risk."""

import uuid

from tests.support.server import wait_until

ROLES = {"day": "supervisor", "night": "supervisor", "wall": "viewer", "bot": "ingest"}
TOKENS = {name: f"{name}+token/of=some&length" for name in ROLES}
CONFIG = '[policy.bots.live-bot]\nmode = "live"\n' + "".join(
    f'[tokens.{name}]\nrole = "{role}"\ntoken = "{TOKENS[name]}"\n' for name, role in ROLES.items()
)
# The backtick marks a code sample, so that ingress keeps the tags.
HOSTILE = "`<img src=x onerror=alert(1)></script>'\"&amp a/b?c#d%2F+e"


def turn(dialog_id, risk, topic="", **fields):
    return {"dialog_id": dialog_id, "role": "user", "text": f"risk {risk} {topic}"} | fields


def end(dialog_id):
    return {"type": "end", "dialog_id": dialog_id}


def expect_ranking(console, *dialog_ids):
    wait_until(lambda: console.ranking() == list(dialog_ids))


def clear_floor(server):
    """End every dialog, and empty the roster."""
    server.send(turn(last := uuid.uuid4().hex, 0))
    server.wait_for_dialog(last)  # so the test's own dialogs are stored too
    for agent in server.get("/v1/agents")["agents"]:
        server.http.delete(f"/v1/agents/{agent['agent_id']}")

    def end_all():
        dialogs = server.get("/v1/dialogs", limit=10_000)["dialogs"]
        server.send(*(end(dialog["dialog_id"]) for dialog in dialogs))
        return not dialogs

    wait_until(end_all)
