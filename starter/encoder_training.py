"""An encoder under training, and the resumable loop that trains it on cues and sentence vectors."""

from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from starter.batches import Batch
from starter.pretrained import find_principal_components
from turnwatch_inference.encoder.layout import (
    CUE_NAMES,
    MEANING_WIDTH,
    PADDING_TOKEN,
    SENTIMENT_CUES,
)
from turnwatch_inference.encoder.network import WIDTH, Transformer
from turnwatch_inference.engine.devices import get_best_device

LAYER_COUNT, FEED_FORWARD_WIDTH, TOKEN_WIDTH = 3, 768, 192
_CUE_WEIGHTS = {"asks_for_human": 3.0, "urgent": 1.5, "alarming": 0.5}
_SENTIMENT_WEIGHT, _MEANING_WEIGHT = 0.3, 2.0
_WARM_UP_STEPS, _CHECKPOINT_STEPS = 100, 250


class TokenEncoder(nn.Module):
    """A transformer with its token table."""

    def __init__(self, tokens: Tensor, network: Transformer) -> None:
        super().__init__()
        self.tokens, self.network = nn.Parameter(tokens.contiguous().clone()), network

    def forward(self, token_ids: Tensor) -> tuple[Tensor, Tensor]:
        """The sentence vector, not yet normalised, and the cues' logits."""
        vectors = functional.embedding(token_ids, self.tokens, sparse=True)
        output = self.network(vectors, token_ids != PADDING_TOKEN)
        return output[:, :MEANING_WIDTH], output[:, MEANING_WIDTH:]


def load_pretrained(pretrained: dict[str, Tensor]) -> TokenEncoder:
    """All twelve layers, with untrained heads."""
    network = Transformer(WIDTH, layer_count=12, feed_forward_width=4 * WIDTH)
    network.load_state_dict(pretrained, strict=False)
    return TokenEncoder(pretrained["tokens"], network)


def shrink_pretrained(pretrained: dict[str, Tensor]) -> TokenEncoder:
    """Its first layers with their strongest neurons, on low-rank token vectors."""
    weights = dict(pretrained)
    mean, components = find_principal_components(weights["tokens"], TOKEN_WIDTH)
    weights["expand.weight"], weights["expand.bias"] = components.T, weights["expand.bias"] + mean
    for layer in (f"layers.{index}" for index in range(LAYER_COUNT)):
        widen, narrow = weights[f"{layer}.widen.weight"], weights[f"{layer}.narrow.weight"]
        kept = (widen.norm(dim=1) * narrow.norm(dim=0)).topk(FEED_FORWARD_WIDTH).indices
        weights[f"{layer}.widen.bias"] = weights[f"{layer}.widen.bias"][kept]
        weights[f"{layer}.widen.weight"] = widen[kept]
        weights[f"{layer}.narrow.weight"] = narrow[:, kept]
    network = Transformer(TOKEN_WIDTH, LAYER_COUNT, FEED_FORWARD_WIDTH)
    network.load_state_dict(weights, strict=False)
    return TokenEncoder((weights["tokens"] - mean) @ components.T, network)


def restore_checkpoint(encoder: TokenEncoder, checkpoint: Path) -> int:
    """Returns the number of steps that were done."""
    if not checkpoint.exists():
        return 0
    weights = load_file(checkpoint)
    step = int(weights.pop("step"))
    encoder.load_state_dict(weights)
    return step


def train_encoder(
    encoder: TokenEncoder,
    batches: Iterator[Batch],
    steps: range,
    step_count: int,
    learning_rate: float,
    checkpoint: Path,
) -> None:
    """Does `steps`, with a learning rate that reaches zero at `step_count`."""
    device = get_best_device()
    encoder.to(device).train()
    optimisers = [
        torch.optim.AdamW(encoder.network.parameters(), betas=(0.9, 0.98), fused=True),
        torch.optim.SparseAdam([encoder.tokens]),
    ]
    for step, batch in zip(steps, batches, strict=False):
        # Adam's moments are not stored, so a resumed run warms up again.
        factor = min((step - steps.start + 1) / _WARM_UP_STEPS, 1 - step / step_count)
        loss = _compute_loss(encoder, Batch(*(tensor.to(device) for tensor in batch)))
        encoder.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(encoder.network.parameters(), 1.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = factor * learning_rate
            optimiser.step()
        if (done := step + 1) % _CHECKPOINT_STEPS == 0 or done == steps.stop:
            print(f"{checkpoint.stem}: step {done} of {step_count}, loss {loss:.3f}", flush=True)
            partial = checkpoint.with_suffix(".partial")
            save_file(encoder.state_dict() | {"step": torch.tensor(done)}, partial)
            partial.replace(checkpoint)


def _compute_loss(encoder: TokenEncoder, batch: Batch) -> Tensor:
    meaning, logits = encoder(batch.token_ids)
    is_known, targets, first = ~batch.cues.isnan(), batch.cues.nan_to_num(), len(SENTIMENT_CUES)
    sentiment = functional.cross_entropy(logits[:, :first], targets[:, :first])
    binary = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    weights = logits.new_tensor([_CUE_WEIGHTS.get(cue, 1.0) for cue in CUE_NAMES[first:]])
    similarity = functional.cosine_similarity(meaning, batch.meaning)  # 0 where there is no target
    return (
        _SENTIMENT_WEIGHT * sentiment
        + (binary * is_known)[:, first:].mean(0) @ weights
        + _MEANING_WEIGHT * (1 - similarity.mean())
    )
