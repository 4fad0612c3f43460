"""Regions of the space of dialogs' subject vectors, as tokens that fit in a URL."""

import base64
from typing import Annotated, Self

import msgspec
import numpy as np
from msgspec import Meta, Struct

from turnwatch_core.errors import InputError

MAX_TOKEN_LENGTH = 4096


class SubjectRegion(Struct, frozen=True, array_like=True):
    """The dialogs whose subject vector projects on `direction` at `min_projection` or more.

    It names no dialog, so a link to it outlives any erasure, and it applies to any period.
    """

    encoder_id: str
    direction: Annotated[bytes, Meta(min_length=1)]  # signed bytes
    min_projection: Annotated[float, Meta(ge=-1e6, le=1e6)]

    @classmethod
    def decode_token(cls, token: str) -> Self:
        try:
            return msgspec.msgpack.decode(base64.urlsafe_b64decode(token + "=="), type=cls)
        except (ValueError, msgspec.DecodeError):
            raise InputError("parameter `subject`: not a value that Insights gave") from None

    def encode_token(self) -> str:
        return base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).decode().rstrip("=")

    def build_condition_sql(self) -> str:
        """A condition on the table `dialog_traces`."""
        values = np.frombuffer(self.direction, np.int8).tolist()
        direction = f"CAST('{values}', 'Array(Float32)')"
        projection = f"dotProduct(arrayResize(subject, {len(values)}), {direction})"
        is_comparable = f"encoder_id = unhex('{self.encoder_id.encode().hex()}')"
        return f"({is_comparable} AND {projection} >= {self.min_projection})"
