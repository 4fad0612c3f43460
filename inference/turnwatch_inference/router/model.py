"""A trained router, and its directory, which needs neither the hub nor the original encoder."""

from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import safetensors.torch
from safetensors import SafetensorError
from tokenizers import Tokenizer

from turnwatch_core.errors import InputError
from turnwatch_inference.engine.devices import get_best_device
from turnwatch_inference.manifest import Manifest, write_manifest
from turnwatch_inference.router.encoders import build_encoder
from turnwatch_inference.router.network import RouterNetwork
from turnwatch_inference.router.reader import Reader, ReaderConfig

KIND = "router"
_WEIGHTS, _TOKENIZER = "weights.safetensors", "tokenizer.json"


class RouterConfig(msgspec.Struct):
    heads: list[str]  # those that had labels
    categories: list[str]
    threshold: float
    reader: ReaderConfig
    encoder: dict[str, Any]


class RouterModel(NamedTuple):
    config: RouterConfig
    network: RouterNetwork
    reader: Reader


def save_router(model: RouterModel, directory: Path) -> None:
    tensors = {
        name: tensor.cpu().contiguous() for name, tensor in model.network.state_dict().items()
    }
    weights, tokenizer = safetensors.torch.save(tensors), model.reader.tokenizer.to_str().encode()
    directory.mkdir(parents=True, exist_ok=True)
    (directory / _WEIGHTS).write_bytes(weights)
    (directory / _TOKENIZER).write_bytes(tokenizer)
    write_manifest(directory, KIND, _compute_version(weights, tokenizer), model.config)


def load_router(directory: Path, manifest: Manifest) -> RouterModel:
    try:
        weights, tokenizer = (
            (directory / _WEIGHTS).read_bytes(),
            (directory / _TOKENIZER).read_bytes(),
        )
        if _compute_version(weights, tokenizer) != manifest.version:
            raise ValueError("its files are not the ones that its manifest names")
        config = msgspec.convert(manifest.config, RouterConfig)
        network = RouterNetwork(build_encoder(config.encoder), len(config.categories))
        network.load_state_dict(safetensors.torch.load(weights))
    except InputError:
        raise
    except (OSError, ValueError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(f"the model in {directory} is damaged: {error}") from None
    reader = Reader(Tokenizer.from_buffer(tokenizer), config.reader)
    return RouterModel(config, network.to(get_best_device()), reader)


def _compute_version(weights: bytes, tokenizer: bytes) -> str:
    return f"{KIND}-{sha256(weights + tokenizer).hexdigest()[:12]}"
