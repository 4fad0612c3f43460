"""The state that every gateway needs in order to authenticate, as sections in the log.

The settings file's tokens are not among it: they must work while the log cannot be read.
"""

import hashlib
from functools import cached_property

from pydantic import SecretStr

from turnwatch_core.sections import SectionType
from turnwatch_core.settings import Grant, Section


class IssuedToken(Grant):
    digest: SecretStr
    created_by: str
    created_at: float


class Tokens(Section):
    issued: dict[str, IssuedToken]
    revoked: dict[str, SecretStr]  # the digests of tokens in a settings file, by name

    @cached_property
    def names_by_digest(self) -> dict[SecretStr, str]:
        return {token.digest: name for name, token in self.issued.items()}


def compute_digest(token: str) -> SecretStr:
    """Issued tokens are random, so a fast hash without a salt is enough."""
    return SecretStr(hashlib.sha256(token.encode()).hexdigest())


# Neither can be restored: that would bring a revoked credential back.
TOKENS = SectionType(
    "tokens", Tokens, lambda _: Tokens(issued={}, revoked={}), "gateway", is_restorable=False
)
# By person: the time up to which that person's sessions are void.
SIGN_OUTS = SectionType("sign_outs", dict[str, float], lambda _: {}, "gateway", is_restorable=False)
