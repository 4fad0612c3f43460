"""Fine-tunes all twelve layers on the cues. The result labels texts for the three that serve."""

from collections.abc import Sequence
from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch import Tensor

from starter.batches import BatchSampler, LabelledText
from starter.encoder_training import (
    TokenEncoder,
    load_pretrained,
    restore_checkpoint,
    train_encoder,
)

_STEP_COUNT, _LEARNING_RATE, _FROZEN_LAYER_COUNT = 1500, 1.3e-4, 4
# The other sources are long and rarely have a cue. Their difficult texts are in `hard`.
_SOURCES = (
    *("messages", "hard", "dialogs", "requests"),
    *("handoff-nlu", "botcomplaints", "brighter", "bitext"),
)


def train_teacher(
    texts: Sequence[LabelledText],
    tokenizer: Tokenizer,
    pretrained: dict[str, Tensor],
    checkpoint: Path,
) -> TokenEncoder:
    torch.manual_seed(0)
    # Frozen token vectors keep unseen words aligned with their translations.
    teacher = load_pretrained(pretrained).requires_grad_(False)
    teacher.network.layers[_FROZEN_LAYER_COUNT:].requires_grad_()
    teacher.network.cues.requires_grad_()
    steps = range(restore_checkpoint(teacher, checkpoint), _STEP_COUNT)
    chosen = [text for text in texts if text.source in _SOURCES]
    batches = BatchSampler(chosen, {}, tokenizer, pretrained["tokens"], seed=steps.start)
    train_encoder(teacher, iter(batches), steps, _STEP_COUNT, _LEARNING_RATE, checkpoint)
    return teacher.cpu()
