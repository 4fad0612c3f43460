"""Vectors as they travel between processes and into storage."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def pack_floats(values: NDArray[np.floating]) -> bytes:
    return values.astype("<f2").tobytes()


def pack_rows(rows: NDArray[np.floating]) -> list[bytes]:
    packed = pack_floats(rows)
    row_size = len(packed) // len(rows)
    return [packed[start : start + row_size] for start in range(0, len(packed), row_size)]


def unpack_floats(packed: bytes) -> Floats:
    return np.frombuffer(packed, "<f2").astype(np.float32)


class SentenceVector(Struct, frozen=True, gc=False):
    """A unit vector of any width. Two are comparable only if their `encoder_id` is equal."""

    encoder_id: str
    packed: bytes

    @classmethod
    def from_array(cls, encoder_id: str, values: NDArray[np.floating]) -> "SentenceVector":
        return cls(encoder_id, pack_floats(values / (np.sqrt(values @ values) or 1)))

    def to_array(self) -> Floats:
        return unpack_floats(self.packed)


class FeatureSpace(Struct, frozen=True, gc=False):
    """Rows of `DialogFeatures` are comparable only within one space."""

    space_id: str
    block_widths: tuple[int, ...]  # runs of columns of one kind


class DialogFeatures(Struct, frozen=True, gc=False):
    space: FeatureSpace
    packed: bytes
