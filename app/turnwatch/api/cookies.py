"""The two cookies of a sign-in. Scripts cannot read them, and their values are encrypted."""

from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from fastapi import Request, Response
from msgspec import Struct

from turnwatch.services.access.sessions import Session, decrypt_cookie, encrypt_cookie
from turnwatch.services.gateway import Gateway

_T = TypeVar("_T", bound=Struct)


class Flow(Struct, tag="flow"):
    state: dict[str, Any]  # Authlib's, from the redirect to the callback


@dataclass(frozen=True)
class Cookie(Generic[_T]):
    name: str
    value_type: type[_T]
    same_site: Literal["lax", "strict"]

    def read_value(self, gateway: Gateway, request: Request) -> _T | None:
        cookie = request.cookies.get(self._get_full_name(gateway))
        return decrypt_cookie(gateway, cookie, self.value_type) if cookie else None

    def write_value(self, gateway: Gateway, response: Response, value: _T | None) -> None:
        """It lasts until the browser is closed. None deletes it."""
        response.set_cookie(
            self._get_full_name(gateway),
            encrypt_cookie(gateway, value) if value else "",
            max_age=None if value else 0,
            secure=_is_https(gateway),
            httponly=True,
            samesite=self.same_site,
        )

    def _get_full_name(self, gateway: Gateway) -> str:
        """With the prefix, a sibling domain cannot plant it."""
        return f"__Host-{self.name}" if _is_https(gateway) else self.name


def _is_https(gateway: Gateway) -> bool:
    return bool((oidc := gateway.settings.oidc) and oidc.console_url.startswith("https:"))


SESSION = Cookie("turnwatch-session", Session, "strict")
FLOW = Cookie("turnwatch-sign-in", Flow, "lax")  # the provider's redirect is cross-site
