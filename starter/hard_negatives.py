"""Finds the ordinary texts that a half-trained encoder takes for requests or urgent subjects."""

from collections.abc import Sequence

import torch
from tokenizers import Tokenizer
from torch.nn.utils.rnn import pad_sequence

from starter.batches import LabelledText, build_window
from starter.encoder_training import TokenEncoder
from turnwatch_inference.encoder.layout import CUE_COLUMN, PADDING_TOKEN

_CUES = ("asks_for_human", "urgent")  # each hands off by itself, so a false one costs most
_COUNT, _MAX_TOKENS, _BATCH_SIZE = 6000, 32, 128


@torch.no_grad()
def find_hard_negatives(
    encoder: TokenEncoder, texts: Sequence[LabelledText], tokenizer: Tokenizer
) -> list[int]:
    """Indices into `texts`. Our messages are left out, as they are drawn often anyway."""
    candidates = [
        (build_window(token_ids), index)
        for index, text in enumerate(texts)
        if text.source != "messages" and all(text.cues.get(cue) == 0 for cue in _CUES)
        if len(token_ids := tokenizer.encode(text.text).ids) <= _MAX_TOKENS
    ]
    candidates.sort(key=lambda candidate: len(candidate[0]))
    peaks = []
    for start in range(0, len(candidates), _BATCH_SIZE):
        rows = [torch.tensor(window) for window, _ in candidates[start : start + _BATCH_SIZE]]
        padded = pad_sequence(rows, batch_first=True, padding_value=PADDING_TOKEN)
        _, logits = encoder(padded.to(encoder.tokens.device))
        peaks.append(logits[:, [CUE_COLUMN[cue] for cue in _CUES]].amax(1))
    hardest = torch.cat(peaks).argsort(descending=True)[:_COUNT]
    return [candidates[rank][1] for rank in hardest.tolist()]
