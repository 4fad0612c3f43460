"""From labelled dialogs to one bot's calibration."""

import hashlib
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.special import expit, logit

from turnwatch_core.learning.calibration import FEATURES, BotWeights
from turnwatch_core.learning.examples import TrainingExample
from turnwatch_core.learning.trace import SNAPSHOT_COUNT, Snapshot
from turnwatch_core.vectors import FeatureSpace, Floats, unpack_floats
from turnwatch_inference.online.comparison import Comparison
from turnwatch_inference.online.imputing import impute_targets
from turnwatch_inference.online.ridge import compute_column_scales, fit_ridge
from turnwatch_inference.online.stacking import Doubles, fit_stacker

# Prior variances, as multiples of the noise in an outcome.
_BLOCK_VARIANCE, _BOT_VARIANCE, _INTERCEPT_VARIANCE = 0.03, 0.2, 2.0
_UNFAIR_NOISE_VARIANCE = 3.0
_LAST_TURN_SHARE = 0.6  # of a dialog's row; its sampled turns make up the rest
_TYPICAL_LOG_TURN = 2.0
_THRESHOLD_STEPS = 100
_MIN_THRESHOLD_DIALOGS = 60  # of a bot, to map its thresholds without other bots' dialogs


class Fit(NamedTuple):
    weights: BotWeights
    comparison: Comparison  # on the observed examples of `model_version`, in their order


class _Ridge(NamedTuple):
    """Its scores estimate the chance of failure."""

    held_out_scores: Floats  # [dialogs, turns], each dialog's from a fit without it
    weights: Floats
    intercept: float  # the bot's own


def fit_bot(bot_id: str, examples: Sequence[TrainingExample], model_version: str) -> Fit:
    """`examples` are oldest first and of one feature space.

    All teach the ridge. Only the fair ones that `model_version` scored, of which there must be
    one, fit the stacker and the thresholds, since those depend on the model's scale.
    """
    snapshots = [_pad_snapshots(example) for example in examples]
    packed = b"".join(snapshot.packed for row in snapshots for snapshot in row)
    features = unpack_floats(packed).reshape(len(examples), SNAPSHOT_COUNT, -1)
    features[~np.isfinite(features)] = 0  # or one faulty row would spoil every weight
    targets = impute_targets(examples)
    ridge = _fit_features(bot_id, examples, features, targets)

    is_stacked = np.array([one.is_fair and one.model_version == model_version for one in examples])
    stacked_examples, targets = list(compress(examples, is_stacked)), targets[is_stacked]
    model_logits = np.array([[one.model_logit for one in row] for row in snapshots])[is_stacked]
    log_turns = np.log1p([[one.position for one in row] for row in snapshots])[is_stacked]
    rate = (targets.sum() + 1) / (len(targets) + 2)
    slope = 1 / max(rate * (1 - rate), 0.1)  # of the logit at the failure rate
    model_mean = model_logits.mean()
    terms = [
        model_logits - model_mean,
        (ridge.held_out_scores[is_stacked] - rate) * slope,
        log_turns - _TYPICAL_LOG_TURN,
        np.ones_like(log_turns),
    ]
    stacked, held_out_logits = fit_stacker(np.stack(terms, 2), logit(rate), targets)

    # Both stages are linear, so the step needs only one set of weights.
    model_weight, ridge_weight, turn_weight, intercept = stacked.tolist()
    ridge_weight *= slope
    intercept += logit(rate) + ridge_weight * (ridge.intercept - rate)
    intercept -= model_weight * model_mean + turn_weight * _TYPICAL_LOG_TURN
    feature_weights = (ridge_weight * ridge.weights).astype("<f4")
    logits = (features @ feature_weights)[is_stacked] + intercept
    logits += model_weight * model_logits + turn_weight * log_turns
    is_own = np.array([example.bot_id == bot_id for example in stacked_examples])
    mapped = is_own if is_own.sum() >= _MIN_THRESHOLD_DIALOGS else slice(None)
    thresholds = _map_thresholds(model_logits[mapped], logits[mapped])
    named = {"risk": model_weight, "turn": turn_weight}
    content = (
        [named.get(name, 0.0) for name in FEATURES],
        float(intercept),
        thresholds,
        examples[0].space,
        feature_weights.tobytes(),
        model_version,
    )
    calibration_id = hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:10]
    observed = np.flatnonzero([example.is_observed for example in stacked_examples])
    comparison = Comparison(model_logits, held_out_logits, targets == 1).select(observed)
    return Fit(BotWeights(calibration_id, *content), comparison)


def _pad_snapshots(example: TrainingExample) -> list[Snapshot]:
    return (example.snapshots * SNAPSHOT_COUNT)[:SNAPSHOT_COUNT]


def _fit_features(
    bot_id: str, examples: Sequence[TrainingExample], features: Floats, targets: Doubles
) -> _Ridge:
    rows = _LAST_TURN_SHARE * features[:, 0] + (1 - _LAST_TURN_SHARE) * features[:, 1:].mean(1)
    space = examples[0].space or FeatureSpace("", ())
    means, scales = rows.mean(0), compute_column_scales(rows, space.block_widths, _BLOCK_VARIANCE)
    bot_ids = np.array([example.bot_id for example in examples])
    known_ids = np.unique(bot_ids)
    intercepts = np.column_stack(
        [
            (bot_ids[:, None] == known_ids) * np.sqrt(_BOT_VARIANCE),
            np.full(len(rows), np.sqrt(_INTERCEPT_VARIANCE)),
        ]
    ).astype(np.float32)
    weights, held_out_weights = fit_ridge(
        np.hstack([(rows - means) * scales, intercepts]),
        (targets - 0.5).astype(np.float32),
        np.array([1 if one.is_fair else _UNFAIR_NOISE_VARIANCE for one in examples], np.float32),
    )
    width = len(scales)
    held_out_scores = np.vecdot(features - means, (held_out_weights[:, :width] * scales)[:, None])
    held_out_scores += 0.5 + np.vecdot(held_out_weights[:, width:], intercepts)[:, None]
    feature_weights = weights[:width] * scales
    intercept = 0.5 + weights[width:] @ intercepts[bot_ids == bot_id][0] - feature_weights @ means
    return _Ridge(held_out_scores, feature_weights, float(intercept))


def _map_thresholds(model_logits: Doubles, learner_logits: Doubles) -> list[float]:
    """For even steps of the model's risk, the learner's risk that as many dialogs reach."""
    model, learner = (
        [0, *np.sort(expit(logits.max(1))), 1] for logits in (model_logits, learner_logits)
    )
    steps = np.linspace(0, 1, _THRESHOLD_STEPS + 1)
    return list(np.interp(steps, model, learner).round(5).tolist())
