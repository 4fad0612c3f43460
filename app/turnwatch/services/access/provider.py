"""The OpenID provider, through Authlib: the authorization code flow with PKCE."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from starlette.requests import Request
from starlette.responses import Response

from turnwatch.services.access.sessions import MAX_NAME_LENGTH
from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.settings import Oidc

_TIMEOUT_SECONDS = 5


class Identity(NamedTuple):
    subject: str
    name: str
    groups: list[str]


class Provider:
    """Both methods keep the flow's state in `request.session`. Nothing is fetched before them."""

    def __init__(self, settings: Oidc) -> None:
        self._settings = settings
        self._client = OAuth().register(
            "provider",
            client_id=settings.client_id,
            client_secret=settings.client_secret.get_secret_value(),
            server_metadata_url=f"{settings.issuer}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.scopes])),
                "code_challenge_method": "S256",
                "timeout": _TIMEOUT_SECONDS,
            },
        )

    async def build_redirect(self, request: Request, *, must_log_in: bool) -> Response:
        with _translate_errors():
            # A request each time: or the browser would find out that the provider is down.
            await self._client.fetch_jwk_set(force=True)
            redirect_uri = f"{self._settings.console_url}/auth/callback"
            prompt = {"prompt": "login"} if must_log_in else {}
            return await self._client.authorize_redirect(request, redirect_uri, **prompt)

    async def fetch_identity(self, request: Request) -> Identity:
        settings = self._settings
        with _translate_errors():
            token = await self._client.authorize_access_token(request)
            if "id_token" not in token:
                raise InputError("the provider sent no ID token")
            claims = dict(token["userinfo"])
            is_complete = {settings.name_claim, settings.groups_claim} <= claims.keys()
            if not is_complete and "userinfo_endpoint" in self._client.server_metadata:
                claims = dict(await self._client.userinfo(token=token)) | claims
        return read_identity(claims, settings)


def read_identity(claims: Mapping[str, Any], settings: Oidc) -> Identity:
    name = claims.get(settings.name_claim)
    # Anyone can enter a colleague's address.
    is_unverified = settings.name_claim == "email" and claims.get("email_verified") in (
        False,
        "false",
    )
    if is_unverified or not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH:
        name = claims["sub"]
    groups = claims.get(settings.groups_claim)
    groups = groups if isinstance(groups, list) else [groups]
    return Identity(claims["sub"], name, [group for group in groups if isinstance(group, str)])


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except AuthlibBaseError as error:
        raise InputError(str(error)) from error
    except InputError:
        raise
    except (httpx2.HTTPError, ValueError) as error:  # the latter if the response is not JSON
        raise UnavailableError(f"the OpenID provider failed: {error!r}") from error
