"""Converts the pretrained encoder to our transformer's layout, with a smaller vocabulary."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Tokenizer, normalizers
from torch import Tensor

from turnwatch_inference.encoder.layout import MAX_WINDOW_TOKENS
from turnwatch_inference.encoder.network import WIDTH

MODEL_NAME = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_SPECIAL_TOKEN_COUNT = 4
# The most frequent pieces of each script are kept, and so are those that our texts use.
_PIECES_PER_SCRIPT = {
    **{"LATIN": 45_000, "CJK": 14_000, "CYRILLIC": 11_000, "ARABIC": 7_000},
    **{"DEVANAGARI": 4_000, "HIRAGANA": 3_000, "KATAKANA": 2_000, "": 2_500},
}
_LAYER_NAMES = {
    "combine": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "widen": "intermediate.dense",
    "narrow": "output.dense",
    "output_norm": "output.LayerNorm",
}


def convert_pretrained(texts: Iterable[str]) -> tuple[Tokenizer, dict[str, Tensor]]:
    """The tokenizer, and the weights with the token table under `tokens`."""
    config = json.loads(Path(hf_hub_download(MODEL_NAME, "tokenizer.json")).read_text("utf-8"))
    source = load_file(hf_hub_download(MODEL_NAME, "model.safetensors"))
    pieces = _fold_case(config["model"]["vocab"])
    tokenizer = _create_tokenizer(config, pieces)
    used = {token for encoding in tokenizer.encode_batch(list(texts)) for token in encoding.tokens}

    kept, script_counts = {}, Counter[str]()
    for piece, (index, score) in pieces.items():
        script = _get_script(piece)
        script_counts[script] += 1
        is_frequent = script_counts[script] <= _PIECES_PER_SCRIPT.get(script, 0)
        is_character = len(piece) == 1 and script in _PIECES_PER_SCRIPT
        if index < _SPECIAL_TOKEN_COUNT or is_frequent or is_character or piece in used:
            kept[piece] = index, score
    rows = [index for index, _ in kept.values()]
    weights = _rename_weights(source) | {
        "tokens": source["embeddings.word_embeddings.weight"][rows]
    }
    return _create_tokenizer(config, kept), weights


def _fold_case(vocabulary: list[tuple[str, float]]) -> dict[str, tuple[int, float]]:
    """Each lower-case piece's index and score. A capitalised piece stands in for a missing one."""
    existing = {piece for piece, _ in vocabulary}
    pieces: dict[str, tuple[int, float]] = {}
    for index, (piece, score) in enumerate(vocabulary):
        if piece == piece.lower() or piece.lower() not in existing:
            pieces.setdefault(piece.lower(), (index, round(score, 2)))
    return pieces


def _get_script(piece: str) -> str:
    letter = next(filter(str.isalpha, piece), None)
    return unicodedata.name(letter, "UNKNOWN").split()[0] if letter else ""


def _create_tokenizer(config: dict, pieces: dict[str, tuple[int, float]]) -> Tokenizer:
    """It adds no special tokens and never truncates: the reader cuts windows itself."""
    model = config["model"] | {"vocab": [[piece, score] for piece, (_, score) in pieces.items()]}
    unused = dict.fromkeys(["truncation", "padding", "post_processor"]) | {"added_tokens": []}
    tokenizer = Tokenizer.from_str(json.dumps(config | unused | {"model": model}))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
    return tokenizer


def _rename_weights(source: dict[str, Tensor]) -> dict[str, Tensor]:
    positions = source["embeddings.position_embeddings.weight"][:MAX_WINDOW_TOKENS]
    weights = {
        "expand.weight": torch.eye(WIDTH),
        "expand.bias": source["embeddings.token_type_embeddings.weight"][0].clone(),
        "positions": positions.clone(),
    }
    for kind in ("weight", "bias"):
        weights[f"norm.{kind}"] = source[f"embeddings.LayerNorm.{kind}"]
        for layer in range(12):
            old, new = f"encoder.layer.{layer}", f"layers.{layer}"
            weights[f"{new}.project.{kind}"] = torch.cat(
                [
                    source[f"{old}.attention.self.{part}.{kind}"]
                    for part in ("query", "key", "value")
                ]
            )
            for new_name, old_name in _LAYER_NAMES.items():
                weights[f"{new}.{new_name}.{kind}"] = source[f"{old}.{old_name}.{kind}"]
    return weights


def find_principal_components(vectors: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The mean, and the components as rows, strongest first."""
    return vectors.mean(0), torch.linalg.eigh(vectors.T.cov())[1].flip(1)[:, :count].T
