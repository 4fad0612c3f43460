"""The stages that build the encoder. Each resumes from its files in `directory`."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import safetensors.torch
import torch
from tokenizers import Tokenizer
from torch import Tensor

from starter.batches import BatchSampler, LabelledText, build_window, compute_draw_weights
from starter.distillation import create_pool, distil_encoder, label_pool, load_or_create_pool
from starter.encoder_training import (
    TokenEncoder,
    restore_checkpoint,
    shrink_pretrained,
    train_encoder,
)
from starter.hard_negatives import find_hard_negatives
from starter.int8_runner import compute_sentence_vectors
from starter.pretrained import convert_pretrained
from starter.teacher import train_teacher
from starter.texts import LANGUAGES
from turnwatch_inference.encoder.layout import CUE_COLUMN
from turnwatch_inference.encoder.reader import EncoderFiles
from turnwatch_inference.model.export import export_encoder

# Added to the cues' log odds. All were chosen on development messages.
_BIAS_SHIFTS = {
    "urgent": -1.0,  # it is far more frequent in training than in real traffic
    "asks_for_human": 0.75,  # training holds far more near misses than real traffic does
    "unreadable": 2.0,  # the teacher reads every language, and so is unsure of this cue
}
_LEARNING_RATE = 4e-4
_SENTENCE_VECTOR_COUNT = 56_000  # for the texts that are drawn most often


def build_encoder(texts: Sequence[LabelledText], step_count: int, directory: Path) -> EncoderFiles:
    tokenizer, weights, vectors = _prepare_pretrained(texts, directory)
    torch.manual_seed(0)
    encoder = shrink_pretrained(weights)
    texts = _train_on_labels(encoder, texts, tokenizer, vectors, step_count, directory)
    teacher = train_teacher(texts, tokenizer, weights, directory / "teacher.safetensors")
    pool = load_or_create_pool(
        directory / "pool.safetensors", partial(create_pool, texts, tokenizer, weights)
    )
    pool = load_or_create_pool(
        directory / "labelled-pool.safetensors", partial(label_pool, pool, teacher, encoder.cpu())
    )
    distil_encoder(encoder, pool, directory / "student.safetensors")
    return package_encoder(encoder, tokenizer)


def _train_on_labels(
    encoder: TokenEncoder,
    texts: Sequence[LabelledText],
    tokenizer: Tokenizer,
    vectors: dict[str, Tensor],
    step_count: int,
    directory: Path,
) -> list[LabelledText]:
    """Returns `texts` with the hard negatives, which are found halfway."""
    checkpoint, token_vectors = directory / "encoder.safetensors", encoder.tokens.detach().clone()

    def train_until(last_step: int, texts: Sequence[LabelledText]) -> None:
        steps = range(restore_checkpoint(encoder, checkpoint), last_step)
        batches = BatchSampler(texts, vectors, tokenizer, token_vectors, seed=steps.start)
        train_encoder(encoder, iter(batches), steps, step_count, _LEARNING_RATE, checkpoint)

    train_until(step_count // 2, texts)
    negatives_path = directory / "hard-negatives.json"
    if not negatives_path.exists():
        print("encoder: finding hard negatives", flush=True)
        indices = find_hard_negatives(encoder, texts, tokenizer)
        negatives_path.write_text(json.dumps([texts[index] for index in indices]))
    negatives = (LabelledText(*fields) for fields in json.loads(negatives_path.read_text()))
    extended = [*texts, *(text._replace(source="hard") for text in negatives)]
    train_until(step_count, extended)
    return extended


def _prepare_pretrained(
    texts: Sequence[LabelledText], directory: Path
) -> tuple[Tokenizer, dict[str, Tensor], dict[str, Tensor]]:
    """The tokenizer, the pretrained weights, and the sentence vector of each chosen text."""
    tokenizer_path, weights_path = (
        directory / "tokenizer.json",
        directory / "pretrained.safetensors",
    )
    texts_path = directory / "texts.json"  # written last, so it marks the stage as done
    if not texts_path.exists():
        tokenizer, weights = convert_pretrained(
            text.text for text in texts if text.language in LANGUAGES
        )
        ranked = torch.tensor(compute_draw_weights(texts)).argsort(descending=True)
        chosen = [texts[index].text for index in ranked[:_SENTENCE_VECTOR_COUNT].tolist()]
        print(f"encoder: computing {len(chosen):,} sentence vectors", flush=True)
        windows = [build_window(encoding.ids) for encoding in tokenizer.encode_batch_fast(chosen)]
        weights["sentences"] = compute_sentence_vectors(windows, weights)
        safetensors.torch.save_file(weights, weights_path)
        tokenizer.save(str(tokenizer_path))
        texts_path.write_text(json.dumps(chosen))
    weights = safetensors.torch.load_file(weights_path)
    vectors = dict(zip(json.loads(texts_path.read_text()), weights.pop("sentences"), strict=True))
    return Tokenizer.from_file(str(tokenizer_path)), weights, vectors


@torch.no_grad()
def package_encoder(encoder: TokenEncoder, tokenizer: Tokenizer) -> EncoderFiles:
    network, tokens = encoder.network.cpu(), encoder.tokens.cpu()
    for cue, shift in _BIAS_SHIFTS.items():
        network.cues.bias[CUE_COLUMN[cue]] += shift
    scales = tokens.abs().amax(1, keepdim=True) / 127
    table = {"tokens": (tokens / scales).round().to(torch.int8), "scales": scales}
    weights = {name: tensor.half().contiguous() for name, tensor in network.state_dict().items()}
    return EncoderFiles(
        tokenizer.to_str().encode(),
        safetensors.torch.save(table),
        safetensors.torch.save(weights),
        export_encoder(network),
    )
