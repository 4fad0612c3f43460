"""The policy changes while Turnwatch runs, in both runtimes."""

import httpx

from tests.support.cluster import Cluster
from tests.support.pipeline import make_request
from tests.support.server import Server, wait_until

VIEWER_TOKEN = "a-token-that-only-views"
CONFIG = f"""
[tokens.wall]
role = "viewer"
token = "{VIEWER_TOKEN}"
[policy]
cooldown_seconds = 5
"""


def get_handoff_status(server, dialog_id):
    server.send(make_request(dialog_id))

    def find_status():
        handoffs = server.get("/v1/handoffs")["handoffs"]
        return next((one["status"] for one in handoffs if one["dialog_id"] == dialog_id), None)

    return wait_until(find_status)


def check_other_gateway(cluster, directory):
    with Server(directory, **cluster.settings | {"port": 0}) as other:  # its file has no policy
        policy = other.get("/v1/policy")
        assert policy["mode"] == "live"
        other.http.put("/v1/policy", json=policy | {"on_urgent": False}).raise_for_status()
        wait_until(lambda: not cluster.get("/v1/policy")["on_urgent"])
        cluster.http.put("/v1/policy", json=policy).raise_for_status()
        wait_until(lambda: other.get("/v1/policy")["on_urgent"])


def test_a_policy_is_changed_audited_kept_and_undone(new_server, tmp_path):
    with new_server(tmp_path, CONFIG, module="tests.support.scripted") as server:
        wait_until(lambda: server.http.get("/v1/policy").is_success)
        policy = server.get("/v1/policy")
        assert (policy["mode"], policy["cooldown_seconds"]) == ("shadow", 5)
        assert get_handoff_status(server, "before") == "shadow"

        policy |= {"mode": "live", "bots": {"shop": {"team": "sales"}}}
        viewer = {"authorization": f"Bearer {VIEWER_TOKEN}"}
        assert httpx.put(f"{server.url}/v1/policy", json=policy, headers=viewer).status_code == 403
        invalid = server.http.put("/v1/policy", json={"bots": {"shop": {"risk_threshold": 2}}})
        assert invalid.status_code == 422 and "`bots.shop.risk_threshold`" in invalid.text
        server.http.put("/v1/policy?base_version=1", json=policy).raise_for_status()
        assert server.http.put("/v1/policy?base_version=1", json={}).status_code == 409
        assert server.get("/v1/policy") == policy
        assert get_handoff_status(server, "after") == "transferred"
        [action] = wait_until(
            lambda: server.get("/v1/actions", kind="set_section", refused=False)["actions"]
        )
        assert [change["path"] for change in action["detail"]["changes"]] == [["bots"], ["mode"]]

        if isinstance(server, Cluster):
            check_other_gateway(server, tmp_path / "other")
        server.stop()
        if isinstance(server, Cluster):  # without workers, the table answers
            server.start_gateway()
            assert server.get("/v1/policy")["mode"] == "live"
            for service in server.services:
                service.start()
            server.wait_until_ready()
        else:
            server.start()
        assert server.get("/v1/policy") == policy
        server.http.post("/v1/settings/policy/revisions/1/restore").raise_for_status()
        assert get_handoff_status(server, "undone") == "shadow"
        revisions = server.get("/v1/settings/policy/revisions")["revisions"]
        assert (revisions[0]["restored_version"], revisions[-1]["actor"]) == (1, "settings file")
