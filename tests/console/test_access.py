"""Single sign-on against a real provider, and tokens, in both runtimes.

On Kafka, `other_gateway` is a second process. Embedded, it is the same server.
"""

import json
import re
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import expect

from tests.access.openid_provider import CLIENT_ID, CLIENT_SECRET, OpenIdProvider
from tests.console.floor import expect_ranking, turn
from tests.support.scripted import ScriptedServer
from tests.support.server import TOKEN, wait_until
from tools.broker import find_free_port

GROUPS = {
    "lead": ["billing-leads", "all-viewers", "unmapped"],
    "operator": ["operators"],
    "visitor": ["unmapped"],
    "leaver": ["all-viewers"],
    "viewer": ["all-viewers"],
}
ACCOUNTS = {
    login: {"email": f"{login}@example.com", "groups": groups} for login, groups in GROUPS.items()
}
FILE_TOKEN = "the-token-in-the-settings-file"
CONFIG = """
[tokens.wall]
role = "viewer"
token = "{file_token}"

[oidc]
issuer = "{issuer}"
client_id = "{client_id}"
client_secret = "{client_secret}"
console_url = "http://127.0.0.1:{port}/"

[oidc.groups]
operators = {{ role = "admin" }}
all-viewers = {{ role = "viewer" }}
billing-leads = {{ role = "supervisor", bots = ["billing"] }}
"""
COOKIE_HEADER = {"x-turnwatch-session": "cookie"}

embedded_only = pytest.mark.parametrize("new_server", ["embedded"], indirect=True, scope="session")


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    port = find_free_port()
    directory = tmp_path_factory.mktemp("provider")
    with OpenIdProvider(directory, f"http://127.0.0.1:{port}", ACCOUNTS) as provider:
        provider.console_port = port
        yield provider


@pytest.fixture(scope="module")
def server(new_server, provider, tmp_path_factory):
    port, directory = provider.console_port, tmp_path_factory.mktemp("access")
    client = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
    config = CONFIG.format(file_token=FILE_TOKEN, issuer=provider.issuer, port=port, **client)
    with new_server(directory, config, module=ScriptedServer.module, port=port) as server:
        server.send(turn("bill-1", 0.4, bot_id="billing"), turn("shop-1", 0.3, bot_id="shop"))
        yield server


@pytest.fixture(scope="module")
def other_gateway(server, tmp_path_factory):
    if "kafka" not in server.settings:
        yield server
        return
    config = (server.directory / "turnwatch.toml").read_text()
    directory = tmp_path_factory.mktemp("gateway")
    with ScriptedServer(directory, config, **server.settings | {"port": 0}) as gateway:
        yield gateway


def sign_in_by_browser(console, login):
    console.button("Continue with single sign-on").click()
    console.page.get_by_label("Login").fill(login)
    console.press("Enter")


def fetch_callback_url(client, server, login):
    """Everything that a browser does before it returns from the provider."""
    form = client.get(f"{server.url}/auth/sign-in", follow_redirects=True)
    response = client.post(form.url, data={"login": login})
    while not str(response.next_request.url).startswith(server.url):
        response = client.send(response.next_request)
    return str(response.next_request.url)


def sign_in(server, login, gateway):
    """Starts at `server` and finishes at `gateway`. Returns the headers of the session."""
    with httpx.Client() as client:
        url = fetch_callback_url(client, server, login).replace(server.url, gateway.url)
        assert client.get(url).headers["location"].endswith("#sign_in=done")
        return {
            "cookie": f"turnwatch-session={client.cookies['turnwatch-session']}"
        } | COOKIE_HEADER


def build_token_headers(token):
    return {"authorization": f"Bearer {token}"}


def get_status(gateway, headers):
    return httpx.get(f"{gateway.url}/v1/session", headers=headers).status_code


def wait_for_action(server, **filters):
    return wait_until(lambda: server.get("/v1/actions", **filters)["actions"])[0]


@contextmanager
def expect_stream_to_end(gateway, headers):
    wait_until(lambda: get_status(gateway, headers) == 200)
    with httpx.stream("GET", f"{gateway.url}/v1/live", headers=headers, timeout=60) as response:
        events = filter(None, response.iter_lines())
        started_at = json.loads(next(events).removeprefix("data:"))["heartbeat"]["now"]
        yield
        for event in events:
            assert json.loads(event.removeprefix("data:"))["heartbeat"]["now"] < started_at + 60
    assert get_status(gateway, headers) == 401


def test_a_person_follows_a_link_works_on_one_bot_and_signs_out_of_every_tab(server, open_console):
    console = open_console(token=None, dialog="bill-1")
    sign_in_by_browser(console, "lead")
    expect(console.pane.locator("h2")).to_have_text("bill-1")
    expect(console.header).to_contain_text("lead@example.com")
    expect(console.header).to_contain_text("billing")
    expect_ranking(console, "bill-1")
    expect(console.button("Kill switch")).to_have_count(0)
    console.button("Claim").click()
    assert wait_for_action(server, kind="claim")["actor"] == "lead@example.com"
    assert wait_for_action(server, kind="sign_in", q="lead@")["detail"]["bots"] == ["billing"]
    assert "turnwatch" not in console.page.evaluate("document.cookie")

    tab = open_console(token=None, context=console.page.context)
    expect_ranking(tab, "bill-1")
    console.button("Sign out").click()
    for each in (tab, console):
        expect(each.button("Continue with single sign-on")).to_be_visible()
    assert "turnwatch-session" not in [one["name"] for one in console.page.context.cookies()]

    console.button("Continue with single sign-on").click()
    expect(console.page.get_by_label("Login")).to_be_visible()  # the next person is asked


@embedded_only
def test_a_person_without_a_group_is_told_so_and_audited(server, open_console):
    console = open_console(token=None)
    sign_in_by_browser(console, "visitor")
    expect(console.page.get_by_role("alert")).to_contain_text("None of your groups")
    action = wait_for_action(server, kind="sign_in", refused=True)
    assert (action["actor"], action["detail"]["groups"]) == ("visitor@example.com", ["unmapped"])
    sign_in_by_browser(console, "viewer")  # another account is the way out
    expect(console.header).to_contain_text("viewer@example.com")


@embedded_only
def test_a_token_is_created_shown_once_and_revoked_in_the_console(server, open_console):
    admin = open_console(token=None)
    sign_in_by_browser(admin, "operator")
    admin.go_to("Settings")
    admin.page.get_by_role("link", name="Access").click()
    admin.button("Create a token").click()
    admin.modal.get_by_label("Name").fill("shop wall")
    admin.modal.get_by_label("Role").select_option("viewer")
    admin.modal.get_by_label("Bots").fill("shop")
    admin.press("Enter")
    expect(admin.modal).to_contain_text("shop wall is ready")
    token = admin.modal.get_by_role("textbox").input_value()
    admin.button("Close").click()
    row = admin.table_rows.filter(has_text="operator@example.com")
    expect(row).to_contain_text("Viewer")
    assert token not in admin.page.content()

    wall = open_console(token=token)
    expect_ranking(wall, "shop-1")
    row.get_by_role("button", name="Revoke").click()
    admin.modal.get_by_role("button", name="Revoke").click()
    expect(row).to_have_count(0)
    expect(wall.page.get_by_role("alert")).to_contain_text("not accepted")
    admin.go_to("Audit")
    expect(admin.table_rows.first).to_contain_text("Revoke token shop wall")


def test_a_cookie_works_only_with_the_header_that_no_other_site_can_send(server, other_gateway):
    headers = sign_in(server, "operator", other_gateway)
    cookie = {"cookie": headers["cookie"]}
    assert get_status(server, headers) == 200
    assert httpx.put(f"{server.url}/v1/kill-switch", headers=cookie).status_code == 401
    assert "set-cookie" not in httpx.post(f"{server.url}/auth/sign-out", headers=cookie).headers
    preflight = {"origin": "http://localhost", "access-control-request-method": "PUT"}
    response = httpx.options(f"{server.url}/v1/kill-switch", headers=preflight)
    assert "access-control-allow-origin" not in response.headers
    for damaged in (cookie["cookie"][:-8], "turnwatch-session=%", "turnwatch-session="):
        assert get_status(server, headers | {"cookie": damaged}) == 401
    assert get_status(server, headers) == 200


@embedded_only
def test_a_callback_works_once_and_only_in_the_browser_that_began(server):
    with httpx.Client() as client:
        url = fetch_callback_url(client, server, "viewer")
        assert httpx.get(url).headers["location"].endswith("#sign_in=failed")
        flow_cookies = httpx.Cookies(client.cookies)
        cookies = client.get(url).headers["set-cookie"]
        assert re.search("turnwatch-session=[^;]+; HttpOnly; Path=/; SameSite=strict", cookies)
        assert httpx.get(url, cookies=flow_cookies).headers["location"].endswith("=failed")


@embedded_only
def test_the_provider_being_down_stops_only_new_single_sign_ons(server, provider, open_console):
    headers = sign_in(server, "viewer", server)
    provider.stop()
    try:
        console = open_console(token=None)
        console.button("Continue with single sign-on").click()
        expect(console.page.get_by_role("alert")).to_contain_text("not available now")
        console.page.get_by_label("Access token").fill(TOKEN)
        console.press("Enter")
        expect(console.rows).to_have_count(2)
        assert get_status(server, headers) == 200
    finally:
        provider.start()
    assert get_status(server, sign_in(server, "viewer", server)) == 200  # under a new key


def test_the_last_admin_and_a_taken_name_are_refused(server):
    assert server.http.delete("/v1/tokens/admin").status_code == 409
    assert server.http.delete("/v1/tokens/unknown").status_code == 404
    for body in (
        {"name": "admin", "role": "viewer"},
        {"name": "wall", "role": "viewer"},
        {"name": "lead@example.com", "role": "viewer"},
        {"name": "new", "role": "admin", "bots": ["shop"]},
        {"name": "new", "role": "viewer", "bots": []},
        {"name": "new", "role": "viewer", "bot": ["shop"]},
    ):
        assert server.http.post("/v1/tokens", json=body).status_code == 422, body


def test_revocations_end_streams_on_every_gateway_and_outlast_a_restart(server, other_gateway):
    kept_token, revoked_token = (
        server.http.post("/v1/tokens", json={"name": name, "role": "viewer"}).json()["token"]
        for name in ("kept", "revoked")
    )
    revoked = {
        "/v1/tokens/revoked": build_token_headers(revoked_token),
        "/v1/tokens/wall": build_token_headers(FILE_TOKEN),
        "/v1/sessions/leaver@example.com": sign_in(server, "leaver", other_gateway),
    }
    for path, headers in revoked.items():
        with expect_stream_to_end(other_gateway, headers):
            server.http.delete(path).raise_for_status()
    signed_out = sign_in(server, "viewer", other_gateway)
    with expect_stream_to_end(other_gateway, signed_out):
        httpx.post(f"{server.url}/auth/sign-out", headers=signed_out).raise_for_status()
    kept = [build_token_headers(kept_token), sign_in(server, "viewer", other_gateway)]

    other_gateway.stop()
    other_gateway.start()
    assert {get_status(other_gateway, one) for one in (*revoked.values(), signed_out)} == {401}
    assert {get_status(other_gateway, headers) for headers in kept} == {200}
    assert server.http.post("/v1/settings/tokens/revisions/2/restore").is_client_error
    for path in ("tokens", "actions", "settings/tokens", "settings/tokens/revisions"):
        assert kept_token not in json.dumps(server.get(f"/v1/{path}"))
