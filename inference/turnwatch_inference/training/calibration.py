"""What is fitted on held-out dialogs: the blend, the risk formula and the two cut-offs."""

from collections.abc import Callable
from itertools import product

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from turnwatch_inference.features.parameters import COLUMN
from turnwatch_inference.model.heads import BINARY, CUES
from turnwatch_inference.model.live import MEMBERS, SIDES, LiveModel, MemberOutputs
from turnwatch_inference.model.signals import CALL, CHAT, EVENTS, OBSERVED, SIGNALS, UNFAMILIAR
from turnwatch_inference.model.state import RecurrentState
from turnwatch_inference.training.examples import Examples, Indices
from turnwatch_inference.training.labels import compute_loss
from turnwatch_inference.training.options import Options

# Each weight is drawn towards its prior as strongly as this many dialogs would draw it.
_PRIOR_DIALOGS = 10
_EVENT_PRIOR = 0.4
# Where events are all there is to go on, they weigh at least this, so that a loop is caught.
_COUNTING_WEIGHTS = dict.fromkeys(OBSERVED, 0.45) | {"bot_repeats": 1.0, "customer_repeats": 0.7}
_ENOUGH_DIALOGS = 50  # for a channel to have a formula of its own
_FALSE_ALARM_COST = 2.0  # flagging 1% more of the good dialogs must catch 2% more failing ones
_NEVER = -30.0  # the logit of a class that no dialog had


@torch.no_grad()
def compute_member_outputs(
    model: LiveModel, examples: Examples, dialogs: Indices
) -> tuple[Tensor, MemberOutputs]:
    """The rows of these dialogs, and the members' outputs for them."""
    rows, parts = [], []
    for batch in examples.iterate_batches(dialogs, 128, np.random.default_rng(0)):
        encoded = examples.encode_rows(model.eval(), batch.rows)
        outputs = model(
            encoded, examples.parameters[batch.rows], examples.symbols[batch.rows], RecurrentState()
        )
        rows.append(batch.rows[batch.scored])
        parts.append([field[batch.scored] for field in outputs])
    return torch.cat(rows), MemberOutputs(*map(torch.cat, zip(*parts, strict=True)))


def calibrate(
    model: LiveModel,
    examples: Examples,
    heads: list[str],
    rows: Tensor,
    outputs: MemberOutputs,
    options: Options,
) -> None:
    """`heads` are those that the members were just fitted for. The network alone gives others."""
    model.blend.zero_()[..., 0, :] = 1
    model.blend_bias.zero_()
    for head in heads:
        if head not in CUES and model.config.architecture.extended:
            _fit_blend(model, head, examples, rows, outputs)
    _fit_risk(model, examples, rows, outputs, options.least_event_weight)

    chosen, targets, _ = examples.select_labelled("failure", rows)
    dialog = examples.to_tensor(
        np.unique(examples.dialog[rows[chosen].cpu()], return_inverse=True)[1]
    )
    failed = _get_peaks(targets[:, 0], dialog)
    if "failure" in heads and 0 < failed.sum() < len(failed):
        peak = _get_peaks(model.blend_members(outputs).risk[chosen], dialog)
        model.config.threshold = fit_threshold(peak, failed > 0)

    chosen, expected, _ = examples.select_labelled("handoff", rows)
    if "handoff" in heads and (expected >= 0.5).any():
        handoff = model.blend_members(outputs).handoff[chosen]
        model.config.handoff_cutoff = _find_best_f1_cutoff(handoff, expected[:, 0] >= 0.5)


def fit_threshold(peak_risk: Tensor, failed: Tensor) -> float:
    """The risk at which catching failing dialogs is best traded against flagging good ones."""
    cutoffs, flagged = _compute_soft_flags(peak_risk)
    gain = flagged[:, failed].mean(1) - _FALSE_ALARM_COST * flagged[:, ~failed].mean(1)
    return round(cutoffs[gain.argmax()].item(), 2)


def _find_best_f1_cutoff(probabilities: Tensor, expected: Tensor) -> float:
    cutoffs, flagged = _compute_soft_flags(probabilities)
    f1 = flagged[:, expected].sum(1) / (flagged.sum(1) + expected.sum())
    return round(cutoffs[f1.argmax()].item(), 2)


def _compute_soft_flags(probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """Candidate cut-offs and what each flags, blurred so that no single dialog decides."""
    cutoffs = torch.arange(5, 96, device=probabilities.device) / 100
    return cutoffs, (6 * (probabilities.logit(1e-6) - cutoffs.logit()[:, None])).sigmoid()


def _get_peaks(values: Tensor, dialog: Tensor) -> Tensor:
    return values.new_zeros(len(torch.unique(dialog))).scatter_reduce(0, dialog, values, "amax")


def _fit_blend(
    model: LiveModel, head: str, examples: Examples, rows: Tensor, outputs: MemberOutputs
) -> None:
    chosen, targets, weights = examples.select_labelled(head, rows)
    columns = model.columns[head]
    members, dialog = outputs.members[chosen][..., columns], examples.dialog[rows[chosen].cpu()]
    never = torch.zeros_like(model.blend_bias[0, 0, columns])
    if head not in BINARY and head != "nps":
        never[examples.targets[:, columns].sum(0) == 0] = _NEVER

    def fit_rows(where: Tensor, prior: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
        def compute_losses(blend: Tensor, bias: Tensor) -> Tensor:
            return compute_loss(head, members[where].mT @ blend + bias + offset, targets[where])

        dialogs, least = len(np.unique(dialog[where.cpu()])), torch.zeros(len(MEMBERS))
        blend, bias = _minimise(compute_losses, weights[where], dialogs, prior, least, len(offset))
        return blend, bias + offset

    shared = fit_rows(weights > 0, targets.new_tensor([0.5, 0.5, 0.0]), never)
    model.blend[..., columns], model.blend_bias[..., columns] = shared[0][:, None], shared[1]
    if head == "handoff":  # a customer's turn calls for it by its words, a bot's by repeating
        for situation, side in product((CHAT, CALL), SIDES):
            where = (outputs.situation[chosen] == situation) & (outputs.side[chosen] == side)
            blend, model.blend_bias[situation, side, columns] = fit_rows(where, *shared)
            model.blend[situation, side, :, columns] = blend[:, None]


def _fit_risk(
    model: LiveModel,
    examples: Examples,
    rows: Tensor,
    outputs: MemberOutputs,
    least_event_weight: float,
) -> None:
    chosen, failed, _ = examples.select_labelled("failure", rows)
    signals, rows = outputs.signals[chosen], rows[chosen]
    is_call = examples.parameters[rows, COLUMN["is_call"]] > 0
    for situation, where in (CHAT, ~is_call), (CALL, is_call), (UNFAMILIAR, is_call | ~is_call):
        if len(np.unique(examples.dialog[rows[where].cpu()])) < _ENOUGH_DIALOGS:
            where = torch.ones_like(where)
        names = list(OBSERVED) if situation == UNFAMILIAR else _get_usable_signals(model)
        dialogs = len(np.unique(examples.dialog[rows[where].cpu()]))
        _fit_formula(
            model, situation, names, signals[where], failed[where], dialogs, least_event_weight
        )


def _get_usable_signals(model: LiveModel) -> list[str]:
    needs = {
        "negative": "sentiment",
        "protest": "alarming",
        "dissatisfaction": "satisfaction",
        **dict.fromkeys(["network", "wording", "completion"], "failure"),
        **{name: name for name in ("misunderstood", "asks_for_human", "handoff")},
    }
    names = list(SIGNALS)[: model.risk.weight.shape[1]]
    return [name for name in names if name not in needs or needs[name] in model.config.heads]


def _fit_formula(
    model: LiveModel,
    situation: int,
    names: list[str],
    signals: Tensor,
    failed: Tensor,
    dialogs: int,
    least_event_weight: float,
) -> None:
    columns = [list(SIGNALS).index(name) for name in names]
    is_event = signals.new_tensor([name in EVENTS for name in names])
    prior = _EVENT_PRIOR * is_event + 0.5 * signals.new_tensor(
        [name == "network" for name in names]
    )
    usual = signals[failed[:, 0] < 0.5][:, columns].mean(0).nan_to_num()
    centred = signals[:, columns] - usual

    def compute_losses(weight: Tensor, bias: Tensor) -> Tensor:
        return compute_loss("failure", centred @ weight[:, None] + bias, failed)

    counting = signals.new_tensor([_COUNTING_WEIGHTS.get(name, _EVENT_PRIOR) for name in names])
    if 0 < failed.sum() < len(failed):
        least = counting if situation == UNFAMILIAR else least_event_weight * is_event
        weight, bias = _minimise(
            compute_losses, torch.ones_like(failed[:, 0]), dialogs, prior, least, 1
        )
    else:  # with nothing to learn from, the risk only counts events
        weight, bias = counting * is_event, signals.new_tensor([-2.0])
    risk = model.risk
    risk.weight[situation], risk.usual[situation], risk.bias[situation] = 0, 0, bias[0]
    risk.weight[situation, columns], risk.usual[situation, columns] = weight, usual


def _minimise(
    compute_losses: Callable[[Tensor, Tensor], Tensor],
    row_weights: Tensor,
    dialogs: int,
    prior: Tensor,
    least: Tensor,
    biases: int,
) -> tuple[Tensor, Tensor]:
    """The weights, no lower than `least`, and the biases that give the least loss."""

    def compute_objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        point = prior.new_tensor(values).requires_grad_()
        weight, bias = point.tensor_split([len(prior)])
        fit = (
            compute_losses(weight, bias) @ row_weights * dialogs / row_weights.sum().clamp(min=1e-9)
        )
        value = fit + _PRIOR_DIALOGS * (
            (weight - prior).square().sum() / 2 + bias.square().sum() / 20
        )
        return value.item(), torch.autograd.grad(value, point)[0].double().cpu().numpy()

    start = [*prior.tolist(), *[0.0] * biases]
    bounds = [(bound, None) for bound in least.tolist()] + [(None, None)] * biases
    found = optimize.minimize(
        compute_objective, start, jac=True, bounds=bounds, method="L-BFGS-B"
    ).x
    weight, bias = prior.new_tensor(found).tensor_split([len(prior)])
    return weight, bias
