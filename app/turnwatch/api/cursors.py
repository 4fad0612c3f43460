"""Page cursors: the sort key of a page's last item, opaque to clients."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import TypeVar

import msgspec

from turnwatch_core.errors import InputError

_T = TypeVar("_T")


def encode_cursor(sort_key: tuple[object, ...]) -> str:
    return urlsafe_b64encode(msgspec.json.encode(sort_key)).decode().rstrip("=")


def decode_cursor(cursor: str | None, key_type: type[_T]) -> _T | None:
    if cursor is None:
        return None
    try:
        return msgspec.json.decode(urlsafe_b64decode(cursor + "=="), type=key_type)
    except (ValueError, msgspec.DecodeError):
        raise InputError("parameter `after`: expected the `next` of a previous page") from None
