from typing import NamedTuple

from turnwatch_core.settings import AccessRole


class Principal(NamedTuple):
    """An authenticated token or person."""

    name: str
    role: AccessRole
    bots: tuple[str, ...] | None = None
