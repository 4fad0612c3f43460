"""Sentence vectors as 256-bit SimHashes, so that thousands of them fit in a checkpoint."""

import zlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from turnwatch_core.vectors import Floats, SentenceVector

_BIT_COUNT = 256
_PREFIX_BYTES = 4  # a hash of the encoder's id


def compute_fingerprint(vector: SentenceVector) -> bytes:
    values = vector.to_array()
    prefix = zlib.crc32(vector.encoder_id.encode()).to_bytes(_PREFIX_BYTES)
    return prefix + np.packbits(values @ _get_hyperplanes(len(values)) > 0).tobytes()


def get_prefix(fingerprint: bytes) -> bytes:
    return fingerprint[:_PREFIX_BYTES]


def unpack_fingerprints(
    fingerprints: Sequence[bytes | None], prefix: bytes
) -> tuple[NDArray[np.intp], Floats]:
    """The indices of those with the encoder's `prefix`, and their unit vectors."""
    comparable = {
        index: one for index, one in enumerate(fingerprints) if one and one.startswith(prefix)
    }
    packed = np.frombuffer(b"".join(comparable.values()), np.uint8).reshape(
        -1, _PREFIX_BYTES + _BIT_COUNT // 8
    )
    bits = np.unpackbits(packed[:, _PREFIX_BYTES:], axis=1).astype(np.float32)
    return np.fromiter(comparable, np.intp), (2 * bits - 1) / _BIT_COUNT**0.5


@lru_cache(maxsize=4)
def _get_hyperplanes(width: int) -> NDArray[np.float64]:
    """From `RandomState`, whose stream no NumPy release may change."""
    return np.random.RandomState(0).standard_normal((width, _BIT_COUNT))
