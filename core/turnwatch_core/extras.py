"""The optional parts of an installation."""

from importlib.util import find_spec
from typing import Literal

from turnwatch_core.errors import InputError

Extra = Literal["torch", "transformers", "grafana"]

_MODULES: dict[Extra, tuple[str, ...]] = {
    "torch": ("torch", "onnxscript", "sklearn"),
    "transformers": ("torch", "sklearn", "transformers"),
    "grafana": ("grafana_client",),
}


def has_extra(extra: Extra) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def require_extra(extra: Extra, purpose: str) -> None:
    """`purpose` is the subject of the error message, such as "training"."""
    if not has_extra(extra):
        raise InputError(
            f"{purpose} needs the extra `{extra}`. In Turnwatch's source directory, run: "
            f'pip install -c constraints.txt ".[{extra}]"'
        )
