"""The fine-tuning loop."""

import copy
import math
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from turnwatch_inference.router.network import BATCH_SIZE, Outputs, RouterNetwork
from turnwatch_inference.router.reader import Passage
from turnwatch_inference.training.options import Progress

EPOCHS = 4
HEAD_LEARNING_RATE = 3e-4
# BERT-base's usual 5e-5, scaled so that narrower encoders take larger steps.
ENCODER_LEARNING_RATE_BY_WIDTH = 5e-5 * 768
WARMUP_SHARE = 0.1


class Example(NamedTuple):
    """A passage and its dialog's labels. A label that is None trains nothing."""

    passage: Passage
    category: int | None = None
    nps: float | None = None  # standardised
    failed: bool | None = None


def fit_network(
    network: RouterNetwork,
    sample_epoch: Callable[[], Sequence[Example]],
    dev: Sequence[Example],
    seed: int,
    progress: Progress,
) -> None:
    """Trains all heads jointly, and keeps the epoch with the lowest loss on `dev`."""
    rng = random.Random(seed)
    epochs = [_build_batches(sample_epoch(), rng) for _ in range(EPOCHS)]
    optimizer = _build_optimizer(network)
    steps = sum(map(len, epochs))
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (WARMUP_SHARE * steps), 1 - step / steps)
    )
    best_loss, best_weights = math.inf, network.state_dict()
    for epoch, batches in enumerate(epochs, 1):
        network.train()
        for batch in batches:
            with _enable_autocast(network.device):
                outputs = network([example.passage for example in batch])
            torch.autograd.backward(compute_joint_loss(outputs, batch))
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        with _enable_autocast(network.device):
            loss = float(
                compute_joint_loss(network.predict([example.passage for example in dev]), dev)
            )
        progress(f"epoch {epoch} of {EPOCHS}: dev loss {loss:.3f}")
        if loss < best_loss:
            best_loss, best_weights = loss, copy.deepcopy(network.state_dict())
    network.load_state_dict(best_weights)


def compute_joint_loss(outputs: Outputs, examples: Sequence[Example]) -> Tensor:
    """The sum of the tasks' losses, each over the examples that have its label."""
    _, categories, nps, failed = zip(*examples, strict=True)
    tasks = (
        (functional.cross_entropy, outputs.category, categories, torch.long),
        (functional.mse_loss, outputs.nps, nps, torch.float),
        (functional.binary_cross_entropy_with_logits, outputs.failure, failed, torch.float),
    )
    losses = [0 * outputs.failure.sum()]  # for a batch with no label at all
    for loss, output, labels, dtype in tasks:
        if rows := [row for row, label in enumerate(labels) if label is not None]:
            target = torch.tensor([labels[row] for row in rows], dtype=dtype, device=output.device)
            losses.append(loss(output[rows], target))
    return torch.stack(losses).sum()


def _build_batches(examples: Sequence[Example], rng: random.Random) -> list[list[Example]]:
    """Batches of about equal length, in random order."""
    ordered = sorted(
        examples, key=lambda example: len(example.passage.tokens) * rng.uniform(0.9, 1.1)
    )
    batches = [ordered[start : start + BATCH_SIZE] for start in range(0, len(ordered), BATCH_SIZE)]
    rng.shuffle(batches)
    return batches


def _build_optimizer(network: RouterNetwork) -> torch.optim.Optimizer:
    # Word vectors are most of a multilingual encoder, and a small corpus touches few of them.
    network.encoder.get_input_embeddings().requires_grad_(False)
    heads = [
        parameter
        for name, parameter in network.named_parameters()
        if not name.startswith("encoder.")
    ]
    encoder_rate = ENCODER_LEARNING_RATE_BY_WIDTH / network.encoder.config.hidden_size
    groups = [{"params": heads}, {"params": network.encoder.parameters(), "lr": encoder_rate}]
    return torch.optim.AdamW(groups, lr=HEAD_LEARNING_RATE, fused=True)


def _enable_autocast(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)
