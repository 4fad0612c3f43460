"""A model directory as a zip archive, for upload and storage."""

import io
import math
import zipfile
import zlib
from hashlib import sha256
from pathlib import Path

from turnwatch_core.errors import InputError
from turnwatch_core.isolation import score_harmless_dialog
from turnwatch_core.scoring import Scorer

MAX_BYTES = 2**30


def pack_model(directory: Path) -> bytes:
    """A zip file that depends only on the directory's contents."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path in sorted(path for path in directory.rglob("*") if path.is_file()):
            entry = zipfile.ZipInfo(path.relative_to(directory).as_posix())
            archive.writestr(entry, path.read_bytes())
    return packed.getvalue()


def unpack_model(packed: bytes, directory: Path) -> None:
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"the model is larger than {MAX_BYTES >> 20} MiB")
            archive.extractall(directory)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise InputError(f"cannot unpack the model as a zip file: {error}") from None


def compute_digest(packed: bytes) -> str:
    return sha256(packed).hexdigest()


def verify_scorer(scorer: Scorer) -> Scorer:
    """Files can be whole and the weights in them still broken, as after a diverged training."""
    predictions = score_harmless_dialog(scorer)
    if not all(
        math.isfinite(value)
        for value in (scorer.threshold, *(prediction.risk for prediction in predictions))
    ):
        raise InputError(f"the model {scorer.version} is damaged: its risk is not a number")
    return scorer
