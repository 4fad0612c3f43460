"""Gradient descent on the encoder and RSSN."""

import math
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from turnwatch_inference.model.bilstm_model import BiLstmModel
from turnwatch_inference.model.heads import DIALOG_HEADS, HEADS
from turnwatch_inference.model.live import LiveModel
from turnwatch_inference.model.state import RecurrentState
from turnwatch_inference.training.adversary import register_adversarial_hook
from turnwatch_inference.training.examples import Batch, Examples, Indices
from turnwatch_inference.training.labels import compute_loss
from turnwatch_inference.training.options import Options, Progress

_MIN_BATCHES = 40  # an epoch of few dialogs has smaller batches, down to `_MIN_BATCH`
_MIN_BATCH = 8
_ENCODED_UTTERANCES = 4096
_ADVERSARIAL_RATE_FACTOR = 5 / 3  # times the learning rate, or it would run out of epochs


class NetworkTrainer:
    """Trains copies of one model. If its encoder is frozen, that runs only once."""

    def __init__(self, model: LiveModel, examples: Examples, options: Options) -> None:
        self._examples, self._options = examples, options
        self._rng = np.random.default_rng(options.seed)
        self._heads = [head for head in model.config.heads if head in options.loss_weights]
        self._encoded: Tensor | None = None
        trains_encoder = isinstance(model, BiLstmModel) and any(
            weight.requires_grad for weight in model.encoder.parameters()
        )
        if not trains_encoder:
            utterances, size = examples.utterances, _ENCODED_UTTERANCES
            parts = (utterances[start : start + size] for start in range(0, len(utterances), size))
            self._encoded = torch.cat([model.eval().encode(part) for part in parts])

    def fit(
        self, model: LiveModel, train: Indices, dev: Indices | None, epochs: int, progress: Progress
    ) -> int:
        """Returns the number of epochs that was best on `dev`, whose weights the model keeps."""
        options = self._options
        learning = deepcopy(model).train()
        model.eval()
        weights = [weight for weight in learning.parameters() if weight.requires_grad]
        kept = [weight for weight in model.parameters() if weight.requires_grad]
        rate = options.learning_rate
        if (
            "handoff" in self._heads
            and model.config.architecture.extended
            and self._encoded is None
            and isinstance(learning, BiLstmModel)
        ):
            register_adversarial_hook(learning.encoder.vectors)
            rate *= _ADVERSARIAL_RATE_FACTOR
        optimiser = torch.optim.AdamW(weights, rate, weight_decay=options.weight_decay, fused=True)
        size = min(options.batch_dialogs, max(_MIN_BATCH, len(train) // _MIN_BATCHES))
        steps = math.ceil(len(train) / size)
        scales = self._compute_scales(train, self._heads)
        best_loss, best_epoch, best_weights, step = math.inf, epochs, None, 0
        for epoch in range(1, epochs + 1):
            for batch in self._examples.iterate_batches(train, size, self._rng):
                optimiser.zero_grad()
                (steps * self._compute_loss(learning, batch, scales)).backward()  # type: ignore[no-untyped-call]
                torch.nn.utils.clip_grad_norm_(weights, 2.0, foreach=True)
                optimiser.step()
                step += 1
                # The model follows as a moving average over roughly the last quarter of the steps.
                share = min(1.0, 4 / step) if options.average_weights else 1.0
                with torch.no_grad():
                    for average, weight in zip(kept, weights, strict=True):
                        average.lerp_(weight, share)
            if dev is None:
                progress(f"epoch {epoch} of {epochs}")
                continue
            dev_loss = self._compute_held_out_loss(model, dev)
            progress(f"epoch {epoch}: held-out loss {dev_loss:.4f}")
            if dev_loss < best_loss:
                best_loss, best_epoch, best_weights = dev_loss, epoch, deepcopy(model.state_dict())
            elif epoch - best_epoch >= options.early_stopping_epochs:
                break
        if best_weights:
            model.load_state_dict(best_weights)
        return best_epoch

    @torch.no_grad()
    def _compute_held_out_loss(self, model: LiveModel, dev: Indices) -> float:
        scales = self._compute_scales(
            dev, [head for head in self._heads if head in DIALOG_HEADS] or self._heads
        )
        batches = self._examples.iterate_batches(dev, 128, np.random.default_rng(0))
        return sum(self._compute_loss(model, batch, scales).item() for batch in batches)

    def _compute_scales(self, dialogs: Indices, heads: list[str]) -> dict[str, float]:
        """Each head counts by its loss weight, however rare its labels are."""
        totals = self._examples.weights[self._examples.get_rows(dialogs)].sum(0).tolist()
        labelled = {head: total for head, total in zip(HEADS, totals, strict=True) if total}
        return {
            head: self._options.loss_weights[head] / labelled[head]
            for head in heads
            if head in labelled
        }

    def _compute_loss(self, model: LiveModel, batch: Batch, scales: dict[str, float]) -> Tensor:
        examples = self._examples
        if self._encoded is None:
            encoded = examples.encode_rows(model, batch.rows)
        else:
            indices = examples.utterance_index[batch.rows.cpu().numpy()]
            encoded = self._encoded[examples.to_tensor(indices)]
        parameters, past = examples.parameters[batch.rows], RecurrentState()
        features = model.extract_features(encoded, parameters, past)
        logits = model.run_network(features, parameters, past)[0][batch.scored]
        rows, total = batch.rows[batch.scored], 0 * logits.sum()
        for head, scale in scales.items():
            chosen, targets, weights = examples.select_labelled(head, rows)
            total = (
                total
                + scale * compute_loss(head, logits[chosen, model.columns[head]], targets) @ weights
            )
        return total
