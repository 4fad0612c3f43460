"""Roles from groups, names from claims, and what holds before the revocations are loaded."""

import time
from types import SimpleNamespace

import pytest
from fastapi import Response

from turnwatch.api import cookies
from turnwatch.services.access import sessions
from turnwatch.services.access.provider import read_identity
from turnwatch.services.access.tokens import authenticate_token
from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.settings import load_settings

OIDC = {
    "issuer": "https://login.example.com",
    "client_id": "id",
    "client_secret": "secret",
    "console_url": "https://turnwatch.example.com",
    "groups": {
        "viewers": {"role": "viewer"},
        "a-leads": {"role": "supervisor", "bots": ["a"]},
        "b-leads": {"role": "supervisor", "bots": ["b"]},
        "leads": {"role": "supervisor"},
    },
}


def build_gateway(*, is_loaded=True, api_token="admin-token"):
    tokens = {role: {"role": role, "token": role * 4} for role in ("ingest", "viewer")}
    settings = load_settings(oidc=OIDC, tokens=tokens)
    sections = SimpleNamespace(
        is_loaded=lambda _: is_loaded, get_value=lambda section: section.read_file(settings)
    )
    return SimpleNamespace(settings=settings, sections=sections, api_token=api_token, hash_key=b"k")


@pytest.mark.parametrize(
    ("groups", "age_seconds", "expected"),
    [
        (["viewers", "a-leads"], 0, ("name", "supervisor", ("a",))),
        (["a-leads", "b-leads"], 0, ("name", "supervisor", ("a", "b"))),
        (["a-leads", "leads"], 0, ("name", "supervisor", None)),
        (["removed-from-the-settings"], 0, None),
        (["leads"], 12 * 3600, None),
    ],
)
def test_a_session_has_its_highest_role_until_it_expires(groups, age_seconds, expected):
    session = sessions.Session("name", groups, time.time() - age_seconds)
    assert sessions.authenticate_session(build_gateway(), session) == expected


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        ({"email": "a@example.com", "groups": ["x", 1]}, ("a@example.com", ["x"])),
        ({"email": "a@example.com", "email_verified": False, "groups": "x"}, ("1", ["x"])),
        ({"email": "", "groups": None}, ("1", [])),
    ],
)
def test_a_name_that_is_missing_or_unverified_gives_way_to_the_subject(claims, expected):
    assert read_identity(claims | {"sub": "1"}, build_gateway().settings.oidc)[1:] == expected


def test_over_https_the_cookie_is_secure_and_a_new_admin_token_voids_it():
    gateway, response = build_gateway(), Response()
    session = sessions.start_session(gateway, "name", ["leads"])
    cookies.SESSION.write_value(gateway, response, session)
    header = response.headers["set-cookie"]
    assert header.startswith("__Host-")
    assert "; Secure" in header
    cookie = sessions.encrypt_cookie(gateway, session)
    assert sessions.decrypt_cookie(gateway, cookie, sessions.Session) == session
    assert sessions.decrypt_cookie(build_gateway(api_token="new"), cookie, sessions.Session) is None


def test_before_revocations_are_loaded_only_the_admin_and_senders_get_in():
    gateway = build_gateway(is_loaded=False)
    assert authenticate_token(gateway, "admin-token").role == "admin"
    assert authenticate_token(gateway, "ingest" * 4).role == "ingest"
    for token in ("viewer" * 4, "perhaps an issued one"):
        with pytest.raises(UnavailableError):
            authenticate_token(gateway, token)
    with pytest.raises(UnavailableError):
        sessions.authenticate_session(gateway, sessions.Session("name", ["leads"], time.time()))


@pytest.mark.parametrize(
    "change",
    [
        {"issuer": "http://login.example.com"},
        {"console_url": "turnwatch.example.com"},
        {"groups": {}},
        {"groups": {"bots": {"role": "ingest"}}},
    ],
)
def test_unsafe_or_useless_settings_are_refused(change):
    with pytest.raises(InputError, match=f"oidc.{next(iter(change))}"):
        load_settings(oidc=OIDC | change)
