"""People's sessions. Each lives in an encrypted cookie, so any gateway can check it."""

import hmac
import math
import time
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from nacl.encoding import URLSafeBase64Encoder
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from turnwatch.services.access.principals import Principal
from turnwatch.services.gateway import Gateway
from turnwatch_core.access import SIGN_OUTS
from turnwatch_core.errors import UnavailableError
from turnwatch_core.records import Action
from turnwatch_core.settings import MAX_SESSION_SECONDS, AccessRole, Grant

MAX_NAME_LENGTH = 256
_ROLES_BY_RANK: tuple[AccessRole, ...] = ("admin", "supervisor", "viewer")
_T = TypeVar("_T")


class Session(Struct, tag="session"):
    name: str
    groups: list[str]  # not the role, so that a change in the settings applies at once
    started_at: float


def start_session(gateway: Gateway, name: str, groups: list[str]) -> Session:
    """It is dated after the last sign-out, even if that gateway's clock was ahead."""
    after_sign_out = math.nextafter(_get_sign_out_time(gateway, name), math.inf)
    return Session(name, groups, max(time.time(), after_sign_out))


def authenticate_session(gateway: Gateway, session: Session) -> Principal | None:
    oidc = gateway.settings.oidc
    if oidc is None or time.time() >= session.started_at + oidc.session_seconds:
        return None
    if session.started_at <= _get_sign_out_time(gateway, session.name):
        return None
    grants = [oidc.groups[group] for group in session.groups if group in oidc.groups]
    return merge_grants(session.name, grants)


def merge_grants(name: str, grants: Iterable[Grant]) -> Principal | None:
    """The highest role, with only the bots for which it was granted."""
    grants = list(grants)
    for role in _ROLES_BY_RANK:
        if limits := [grant.bots for grant in grants if grant.role == role]:
            bots = {bot_id for limit in limits for bot_id in limit or ()}
            return Principal(name, role, None if None in limits else tuple(sorted(bots)))
    return None


async def end_sessions(
    gateway: Gateway, name: str, command_fields: Mapping[str, Any], started_at: float = 0
) -> Action:
    """In every browser. `started_at` covers a session from a gateway whose clock is ahead."""
    now = time.time()

    def add_sign_out(times: dict[str, float]) -> dict[str, float]:
        recent = {other: at for other, at in times.items() if at > now - MAX_SESSION_SECONDS}
        return recent | {name: max(now, started_at, recent.get(name, 0))}

    return await gateway.sections.update_value(SIGN_OUTS, add_sign_out, command_fields)


def encrypt_cookie(gateway: Gateway, value: Struct) -> str:
    return (
        _create_box(gateway)
        .encrypt(msgspec.json.encode(value), encoder=URLSafeBase64Encoder)
        .decode()
    )


def decrypt_cookie(gateway: Gateway, cookie: str, value_type: type[_T]) -> _T | None:
    try:
        plaintext = _create_box(gateway).decrypt(cookie.encode(), encoder=URLSafeBase64Encoder)
        return msgspec.json.decode(plaintext, type=value_type)
    except (CryptoError, ValueError, msgspec.DecodeError):
        return None


def _get_sign_out_time(gateway: Gateway, name: str) -> float:
    if not gateway.sections.is_loaded(SIGN_OUTS):
        raise UnavailableError("sign-outs are not loaded: neither ClickHouse nor a worker answers")
    return gateway.sections.get_value(SIGN_OUTS).get(name, 0)


def _create_box(gateway: Gateway) -> SecretBox:
    """Workers have the hash key too, so the key also depends on the admin token."""
    oidc = gateway.settings.oidc
    purpose = f"\0session {oidc and oidc.issuer} {gateway.api_token}"
    return SecretBox(hmac.digest(gateway.hash_key, purpose.encode(), "sha256"))
