"""Trains the small encoder on a fixed pool of varied texts that the large ones have labelled."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from random import Random

import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor

from starter.batches import Batch, BatchSampler, LabelledText
from starter.encoder_training import TokenEncoder, restore_checkpoint, train_encoder
from starter.int8_runner import compute_sentence_vectors, run_encoder
from turnwatch_inference.encoder.layout import (
    CUE_NAMES,
    MEANING_WIDTH,
    PADDING_TOKEN,
    SENTIMENT_CUES,
)

_POOL_BATCH_COUNT, _SPLICE_RATE = 4000, 0.35
_STEP_COUNT, _LEARNING_RATE = 6000, 3e-4
_STUDENT_SHARE = 0.35  # of the predicted logits
_LABEL_SHARE = 0.5  # of the target, where a text has a label; the rest is predicted
_BOT_CUES = ("misunderstood", "offer")
_ALIGNMENT_BATCH_COUNT = 100


def create_pool(
    texts: Sequence[LabelledText], tokenizer: Tokenizer, pretrained: dict[str, Tensor]
) -> list[Batch]:
    """Fine-tuning harms the teacher's sentence vectors, so these are the pretrained encoder's."""
    sampler = BatchSampler(texts, {}, tokenizer, pretrained["tokens"], 0, _SPLICE_RATE)
    pool = list(islice(sampler, _POOL_BATCH_COUNT))
    vectors = _split_by_batch(compute_sentence_vectors(_list_windows(pool), pretrained), pool)
    return [batch._replace(meaning=part) for batch, part in zip(pool, vectors, strict=True)]


def label_pool(pool: Sequence[Batch], teacher: TokenEncoder, student: TokenEncoder) -> list[Batch]:
    """The student has seen the labels far more often, so the two make different mistakes."""
    windows = _list_windows(pool)
    outputs = run_encoder(teacher, windows).lerp(run_encoder(student, windows), _STUDENT_SHARE)
    logits = _split_by_batch(outputs[:, MEANING_WIDTH:], pool)
    return [
        batch._replace(cues=_blend_targets(batch, part))
        for batch, part in zip(pool, logits, strict=True)
    ]


def load_or_create_pool(path: Path, create: Callable[[], list[Batch]]) -> list[Batch]:
    if not path.exists():
        print(f"{path.stem}: started", flush=True)
        tensors = {
            f"{index} {name}": tensor.clone()
            for index, batch in enumerate(create())
            for name, tensor in batch._asdict().items()
        }
        save_file(tensors, partial := path.with_suffix(".partial"))
        partial.replace(path)
    tensors = load_file(path)
    indices = range(len(tensors) // len(Batch._fields))
    return [Batch(*(tensors[f"{index} {name}"] for name in Batch._fields)) for index in indices]


def distil_encoder(encoder: TokenEncoder, pool: Sequence[Batch], checkpoint: Path) -> None:
    rotation = _find_rotation(encoder.cpu(), pool[:_ALIGNMENT_BATCH_COUNT])
    aligned = [batch._replace(meaning=batch.meaning @ rotation) for batch in pool]
    steps = range(restore_checkpoint(encoder, checkpoint), _STEP_COUNT)
    batches = islice(_repeat_shuffled(aligned), steps.start, None)
    train_encoder(encoder, batches, steps, _STEP_COUNT, _LEARNING_RATE, checkpoint)


def _blend_targets(batch: Batch, logits: Tensor) -> Tensor:
    """A cue of the other side stays unknown, because the teacher has not learnt it."""
    sentiment, binary = logits.tensor_split([len(SENTIMENT_CUES)], 1)
    predicted = torch.cat([sentiment.softmax(1), binary.sigmoid()], 1)
    is_bot_cue = torch.tensor([cue in _BOT_CUES for cue in CUE_NAMES])
    is_shared_cue = torch.tensor([cue == "unreadable" for cue in CUE_NAMES])
    is_own_cue = is_shared_cue | (is_bot_cue != batch.is_user[:, None])
    blended = predicted.lerp(batch.cues, _LABEL_SHARE).where(~batch.cues.isnan(), predicted)
    return blended.where(is_own_cue, torch.nan)


@torch.no_grad()
def _find_rotation(encoder: TokenEncoder, batches: Sequence[Batch]) -> Tensor:
    """From the pool's principal components to the nearly equal ones that `encoder` has learnt."""
    products = sum(batch.meaning.T @ encoder(batch.token_ids)[0] for batch in batches)
    left, _, right = torch.linalg.svd(products)
    return left @ right


def _repeat_shuffled(pool: Sequence[Batch]) -> Iterator[Batch]:
    rng = Random(0)
    while True:
        yield from rng.sample(pool, len(pool))


def _list_windows(pool: Sequence[Batch]) -> list[list[int]]:
    return [row[row != PADDING_TOKEN].tolist() for batch in pool for row in batch.token_ids]


def _split_by_batch(rows: Tensor, pool: Sequence[Batch]) -> Sequence[Tensor]:
    return rows.split([len(batch.token_ids) for batch in pool])
