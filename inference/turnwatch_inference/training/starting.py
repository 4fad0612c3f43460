"""The model that training starts from: a new one, or one that was trained before."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch

from turnwatch_core.dialogs import Dialog
from turnwatch_core.errors import InputError
from turnwatch_inference.engine.devices import get_best_device
from turnwatch_inference.manifest import STARTER, read_manifest
from turnwatch_inference.model.bilstm_model import BiLstmModel
from turnwatch_inference.model.config import ModelConfig
from turnwatch_inference.model.heads import BINARY, CUES, HEADS
from turnwatch_inference.model.live import LiveModel
from turnwatch_inference.model.transformer_model import TransformerModel
from turnwatch_inference.model.wording import NgramModel
from turnwatch_inference.training.calibration import compute_member_outputs
from turnwatch_inference.training.examples import Examples
from turnwatch_inference.training.labels import iterate_labels
from turnwatch_inference.training.linear import find_common_ngrams
from turnwatch_inference.training.options import Options
from turnwatch_inference.training.vectors import build_vocabulary, compute_word_vectors

_MAX_CATEGORIES = 200


def prepare_training(
    dialogs: Sequence[Dialog], trainable: int, start: LiveModel | None, options: Options
) -> tuple[LiveModel, Examples, list[str]]:
    """The model, its examples, and the heads that the first `trainable` dialogs can teach."""
    train = dialogs[:trainable]
    counts = Counter(
        dialog.labels.category for dialog in train if dialog.labels.category is not None
    )
    categories = sorted(name for name, _ in counts.most_common(_MAX_CATEGORIES))
    heads = [head for head in _find_varied_heads(train, categories) if head in options.loss_weights]
    if set(heads) <= {"misunderstood"}:  # which comes from `status`, not from labels
        raise InputError(
            "nothing to learn: the dialogs need labels that differ, for at least one of "
            "outcome, satisfaction, nps, category, handoff and sentiment"
        )
    model: LiveModel
    if start is None:
        config = ModelConfig(options.architecture, heads, categories * ("category" in heads))
        model = BiLstmModel(config, build_vocabulary(train)).to(get_best_device())
        examples = Examples(dialogs, model)
        _set_vectors(model, examples)
    else:
        heads = [head for head in heads if head not in CUES]  # the encoder, with its cues, is kept
        inherited = _select_inherited_heads(start.config, heads, options)
        model = _copy_for_fine_tuning(start, heads, inherited, categories)
        examples = Examples(dialogs, model)
        _check_language(examples)
        _label_with_starting_model(start.to(model.device), examples, inherited)

    rows = examples.get_rows(np.arange(trainable))
    model.ceiling = model.ceiling.maximum(examples.parameters[rows].amax(0).log1p())
    if isinstance(model, BiLstmModel) and model.config.architecture.extended:
        keys, idf = find_common_ngrams(examples, np.arange(trainable), options.max_ngrams)
        model.config.ngrams = len(keys)
        model.wording = NgramModel(len(keys), len(model.wording.bias)).to(model.device)
        model.wording.keys, model.wording.idf = keys, idf
    return model, examples, heads


def _find_varied_heads(dialogs: Sequence[Dialog], categories: list[str]) -> list[str]:
    """A head whose labels are all alike would only ever repeat them."""
    values: dict[str, set[float]] = {head: set() for head in HEADS}
    for dialog in dialogs:
        for head, _, value, _ in iterate_labels(dialog, categories):
            values[head].add(value)
    return [head for head in HEADS if len(values[head]) > 1]


@torch.no_grad()
def _set_vectors(model: BiLstmModel, examples: Examples) -> None:
    vectors, importance = compute_word_vectors(examples, *model.encoder.vectors.weight.shape)
    model.encoder.vectors.weight.copy_(vectors)
    model.encoder.importance.copy_(importance)
    # Left free, as in the paper, they overfit the labels before the rest has learnt anything.
    model.encoder.vectors.requires_grad_(not model.config.architecture.extended)


def _select_inherited_heads(start: ModelConfig, heads: list[str], options: Options) -> list[str]:
    """Those that the dialogs cannot teach. The starter's categories are a shop's, so they go."""
    inherited = [head for head in start.heads if head not in heads]
    if start.categories == read_manifest(STARTER).config["categories"]:
        return [
            head for head in inherited if head != "category" or options.keeps_starter_categories
        ]
    return inherited


def _copy_for_fine_tuning(
    start: LiveModel, heads: list[str], inherited: list[str], categories: list[str]
) -> LiveModel:
    old = start.config
    config = ModelConfig(
        old.architecture,
        [head for head in HEADS if head in heads or head in inherited],
        categories if "category" in heads else old.categories * ("category" in inherited),
        trained_until=old.trained_until,
        threshold=old.threshold,
        handoff_cutoff=old.handoff_cutoff,
    )
    model: LiveModel
    if isinstance(start, BiLstmModel):
        model = BiLstmModel(config, start.vocabulary)
        model.encoder.requires_grad_(False)  # a few hundred dialogs would only narrow its language
    else:
        assert isinstance(start, TransformerModel)
        model = TransformerModel(config, start.reader)
    kept = ("encoder.", "rssn.", "ceiling")
    weights = {name: tensor for name, tensor in start.state_dict().items() if name.startswith(kept)}
    if config.categories != old.categories:
        del weights["rssn.category.weight"], weights["rssn.category.bias"]
    model.load_state_dict(weights, strict=False)
    return model.to(get_best_device())


def _check_language(examples: Examples) -> None:
    words = sum(utterance.words for utterance in examples.utterances)
    if sum(utterance.foreign_words for utterance in examples.utterances) > words / 3:
        raise InputError(
            "the starting model does not know the language of these dialogs: train without one"
        )


def _label_with_starting_model(start: LiveModel, examples: Examples, heads: list[str]) -> None:
    """Where the new dialogs have no labels, the old model's answers stand in, lest it forget."""
    rows, outputs = compute_member_outputs(start, examples, np.unique(examples.dialog))
    blended = start.blend_members(outputs)
    for head in heads:
        answers = blended.logits[:, start.columns[head]]
        if head == "failure":
            answers = blended.risk[:, None]
        elif head != "nps":
            answers = answers.sigmoid() if head in BINARY else answers.softmax(1)
        examples.targets[rows, examples.columns[head]] = answers
        examples.weights[rows, HEADS.index(head)] = float(head not in CUES)
