"""The files in a live model's directory. Reading them needs no torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import msgspec

from turnwatch_core.errors import InputError
from turnwatch_inference.encoder.reader import EncoderFiles
from turnwatch_inference.manifest import read_manifest, write_manifest
from turnwatch_inference.model.config import ModelConfig

BILSTM_KIND, TRANSFORMER_KIND = "rssn", "transformer-rssn"
WEIGHTS, VOCABULARY, STEP = "weights.safetensors", "vocabulary.json", "step.onnx"
# In the order of `EncoderFiles`.
ENCODER_FILE_NAMES = ("tokenizer.json", "tokens.safetensors", "encoder.safetensors", "encoder.onnx")
# A model's version is the hash of these files, in this order.
FILE_NAMES = {
    BILSTM_KIND: (WEIGHTS, VOCABULARY),
    TRANSFORMER_KIND: (WEIGHTS, STEP, *ENCODER_FILE_NAMES),
}


@dataclass(frozen=True)
class ModelFiles:
    kind: str
    config: ModelConfig
    contents: dict[str, bytes]

    def get_encoder_files(self) -> EncoderFiles:
        return EncoderFiles(*(self.contents[name] for name in ENCODER_FILE_NAMES))

    @cached_property
    def version(self) -> str:
        digest = sha256()
        for name in FILE_NAMES[self.kind]:
            digest.update(self.contents[name])
        return f"{self.kind}-{digest.hexdigest()[:12]}"


def read_model_files(directory: Path) -> ModelFiles:
    manifest = read_manifest(directory)
    if manifest.kind not in FILE_NAMES:
        kinds = " or ".join(FILE_NAMES)
        raise InputError(f"{directory} holds a model of kind {manifest.kind}, not {kinds}")
    with report_damage(directory):
        contents = {name: (directory / name).read_bytes() for name in FILE_NAMES[manifest.kind]}
        files = ModelFiles(manifest.kind, msgspec.convert(manifest.config, ModelConfig), contents)
        if files.version != manifest.version:
            raise ValueError("its files are not the ones that its manifest names")
    return files


def write_model_files(files: ModelFiles, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for name in {name for names in FILE_NAMES.values() for name in names} - set(files.contents):
        (directory / name).unlink(missing_ok=True)  # of a model of the other kind
    for name, content in files.contents.items():
        (directory / name).write_bytes(content)
    write_manifest(directory, files.kind, files.version, files.config)


@contextmanager
def report_damage(directory: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # tokenizers, safetensors and ONNX Runtime share no narrower class
        raise InputError(f"the model in {directory} is damaged: {error}") from None
