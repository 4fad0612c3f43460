"""Bearer tokens: the built-in admin's, the settings file's, and those issued by an admin."""

import hmac
import secrets
import time
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from msgspec import Struct

from turnwatch.services.access.principals import Principal
from turnwatch.services.gateway import Gateway
from turnwatch_core.access import TOKENS, IssuedToken, Tokens, compute_digest
from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.records import Action
from turnwatch_core.settings import AccessRole, Grant

BUILT_IN_ADMIN = Principal("admin", "admin")  # it cannot be revoked, so nobody is locked out
_PREFIX = "tw_"  # for secret scanners


class TokenSummary(Struct):
    name: str
    role: AccessRole
    bots: tuple[str, ...] | None
    source: Literal["built_in", "file", "issued"]
    revoked: bool = False  # only a file's token stays listed once it is revoked
    created_by: str | None = None
    created_at: float | None = None


def authenticate_token(gateway: Gateway, token: str) -> Principal | None:
    if hmac.compare_digest(token.encode(), gateway.api_token.encode()):
        return BUILT_IN_ADMIN
    tokens, digest = gateway.sections.get_value(TOKENS), compute_digest(token)
    principal = None
    if name := tokens.names_by_digest.get(digest):
        principal = Principal(name, tokens.issued[name].role, tokens.issued[name].bots)
    elif digest not in tokens.revoked.values():
        principal = _find_file_token(gateway, token)
    # A bot's turns would be lost meanwhile, whereas a reader can wait for the revocations.
    if not (gateway.sections.is_loaded(TOKENS) or (principal and principal.role == "ingest")):
        raise UnavailableError("the tokens are not loaded: neither ClickHouse nor a worker answers")
    return principal


def list_tokens(gateway: Gateway) -> Iterator[TokenSummary]:
    tokens = gateway.sections.get_value(TOKENS)
    yield TokenSummary(*BUILT_IN_ADMIN, "built_in")
    for name, entry in sorted(gateway.settings.tokens.items()):
        is_revoked = compute_digest(entry.token.get_secret_value()) in tokens.revoked.values()
        yield TokenSummary(name, entry.role, entry.bots, "file", is_revoked)
    for name, token in sorted(tokens.issued.items()):
        yield TokenSummary(
            name, token.role, token.bots, "issued", False, token.created_by, token.created_at
        )


async def issue_token(
    gateway: Gateway, name: str, grant: Grant, command_fields: Mapping[str, Any]
) -> tuple[Action, str]:
    """Also returns the secret, of which no copy is kept."""
    secret = _PREFIX + secrets.token_urlsafe(32)
    token = IssuedToken(
        role=grant.role,
        bots=grant.bots and tuple(dict.fromkeys(map(gateway.get_public_id, grant.bots))),
        digest=compute_digest(secret),
        created_by=command_fields["actor"],
        created_at=time.time(),
    )

    def add_token(tokens: Tokens) -> Tokens:
        if name in (BUILT_IN_ADMIN.name, *gateway.settings.tokens, *tokens.issued):
            raise InputError(f"field `name`: there is already a token named {name}")
        return Tokens(issued=tokens.issued | {name: token}, revoked=tokens.revoked)

    return await gateway.sections.update_value(TOKENS, add_token, command_fields), secret


async def revoke_token(gateway: Gateway, name: str, command_fields: Mapping[str, Any]) -> Action:
    def remove_token(tokens: Tokens) -> Tokens:
        issued = {other: token for other, token in tokens.issued.items() if other != name}
        revoked = dict(tokens.revoked)
        if entry := gateway.settings.tokens.get(name):
            revoked[name] = compute_digest(entry.token.get_secret_value())
        return Tokens(issued=issued, revoked=revoked)

    return await gateway.sections.update_value(TOKENS, remove_token, command_fields)


def _find_file_token(gateway: Gateway, token: str) -> Principal | None:
    for name, entry in gateway.settings.tokens.items():
        if hmac.compare_digest(token.encode(), entry.token.get_secret_value().encode()):
            return Principal(name, entry.role, entry.bots)
    return None
