"""Trains the rest of the starter model on top of its distilled encoder."""

from collections.abc import Sequence
from random import Random

from msgspec.structs import replace

from starter.corpus import Message, is_for_validation
from starter.variations import Variations, keep_only_text
from turnwatch_core.dialogs import Dialog, TurnLabels
from turnwatch_core.events import Labels
from turnwatch_inference.encoder.layout import MEANING_WIDTH
from turnwatch_inference.encoder.reader import TransformerReader
from turnwatch_inference.model.config import Architecture, ModelConfig
from turnwatch_inference.model.heads import AT, CUES
from turnwatch_inference.model.live import LiveModel
from turnwatch_inference.model.signals import CALL, UNFAMILIAR
from turnwatch_inference.model.transformer_model import TransformerModel
from turnwatch_inference.training.fitting import fit
from turnwatch_inference.training.options import LOSS_WEIGHTS, Options

ARCHITECTURE = Architecture(embedding=MEANING_WIDTH, lstm=32, dropout=0.15)
# What the linear members would learn of our dialogs' wording holds for no real bot.
OPTIONS = Options(
    loss_weights=LOSS_WEIGHTS | {"failure": 1.5, "handoff": 3.0, "satisfaction": 0.5, "nps": 0.2},
    learning_rate=0.006,
    batch_dialogs=64,
    max_epochs=8,
    seed=1,
    least_event_weight=0.35,  # visible trouble carries over to other bots, and forecasts do not
    fits_linear_members=False,
)
# Every source gets the same share of failures, so that its style says nothing of the outcome.
_TRAINING_FAILURE_RATE = 0.35
_ASSUMED_FAILURE_RATE = 0.2  # of a contact centre's dialogs; every head is calibrated for it
_RATED_CORPUS_SIZES = {"dialogue-eval": 3000, "star": 3000, "tau": 600}
_VARIATIONS_PER_DIALOG = 3
_TYPICAL_NPS = {"unsatisfied": 2.0, "met": 7.0, "satisfied": 9.0}
_THRESHOLD = 0.65  # flags about 5% of the good model-written validation dialogs
_CATEGORY_REQUEST_COUNT = 600
_COUNTING_SHARE_ON_CALLS = 0.85
_HANDOFF_PENALTY_ON_CALLS = 1.25  # log odds; chosen on DSTC2's development calls
_BITEXT_CATEGORIES = {
    **{name: name for name in ("account", "order", "refund", "delivery")},
    **dict.fromkeys(["payment", "invoice"], "billing"),
    "shipping_address": "delivery",
    "cancellation_fee": "cancellation",
}


def train_dialog_model(
    reader: TransformerReader,
    own_dialogs: list[Dialog],
    messages: list[Message],
    corpora: dict[str, list[Dialog]],
) -> LiveModel:
    rng = Random(0)
    training = _mix_dialogs(own_dialogs, messages, corpora, rng, for_validation=False)
    training += rng.sample(_get_category_requests(corpora["bitext"]), _CATEGORY_REQUEST_COUNT)
    validation = _mix_dialogs(own_dialogs, messages, corpora, rng, for_validation=True)
    # `alarming` helps the encoder to learn, but it remembers our dialogs' labels too well to use.
    cues = [cue for cue in CUES if cue != "alarming"]
    untrained = TransformerModel(ModelConfig(ARCHITECTURE, cues, []), reader)
    model = fit(training, validation, untrained, OPTIONS, print)
    _rely_on_logged_events_in_calls(model)
    model.config.threshold = _THRESHOLD
    return model


def _mix_dialogs(
    own_dialogs: list[Dialog],
    messages: list[Message],
    corpora: dict[str, list[Dialog]],
    rng: Random,
    for_validation: bool,
) -> list[Dialog]:
    def select_split(dialogs: list[Dialog]) -> list[Dialog]:
        return [one for one in dialogs if is_for_validation(one.dialog_id) == for_validation]

    failure_rate = _ASSUMED_FAILURE_RATE if for_validation else _TRAINING_FAILURE_RATE
    rated = {
        name: list(map(_simplify, select_split(corpora[name]))) for name in _RATED_CORPUS_SIZES
    }
    mixed = []
    for name, size in _RATED_CORPUS_SIZES.items():
        mixed += _resample(rated[name], size // 3 if for_validation else size, failure_rate, rng)

    own = [one for one in select_split(own_dialogs) if one.labels.failed is not None]
    solved = [one for one in rated["star"] if one.labels.outcome == "solved" and not one.failed]
    variations = Variations(own, solved, messages, rng)
    count = _VARIATIONS_PER_DIALOG * len(own) * (2 if for_validation else 1)
    mixed += _resample(own, count // 2, failure_rate, rng)
    mixed += variations.create_failed_dialogs(round(count * failure_rate))
    mixed += variations.create_good_dialogs(round(count * (1 - failure_rate)))
    return list(map(_fill_in_nps, mixed))


def _fill_in_nps(dialog: Dialog) -> Dialog:
    """Only some sources have an NPS, and theirs alone would not have the assumed failure rate."""
    if dialog.labels.nps is not None or dialog.labels.satisfaction is None:
        return dialog
    return replace(
        dialog, labels=replace(dialog.labels, nps=_TYPICAL_NPS[dialog.labels.satisfaction])
    )


def _simplify(dialog: Dialog) -> Dialog:
    """Only its text and rating. No turn of a good dialog calls for a handoff."""
    turn_labels = [TurnLabels(handoff=None if dialog.failed else 0)] * len(dialog.turns)
    labels = replace(dialog.labels, category=None)
    return Dialog(dialog.dialog_id, list(map(keep_only_text, dialog.turns)), turn_labels, labels)


def _resample(
    dialogs: Sequence[Dialog], size: int, failure_rate: float, rng: Random
) -> list[Dialog]:
    """A dialog is repeated only once all others of its class have been used."""
    sample = []
    for failed, share in (True, failure_rate), (False, 1 - failure_rate):
        pool = [dialog for dialog in dialogs if dialog.labels.failed == failed]
        repeats, remainder = divmod(round(size * share), len(pool))
        sample += repeats * pool + rng.sample(pool, remainder)
    return sample


def _get_category_requests(bitext: list[Dialog]) -> list[Dialog]:
    """Opening messages that teach only their category."""
    return [
        replace(dialog, turn_labels=[TurnLabels()], labels=Labels(category=category))
        for dialog in bitext
        if (category := _BITEXT_CATEGORIES.get(dialog.labels.category or ""))
    ]


def _rely_on_logged_events_in_calls(model: LiveModel) -> None:
    """Our calls were written, not recognised, and forecasts learnt from them carry over badly.

    So a call's log odds are mostly those of the formula that only counts events. The network
    still has its say through the handoff probability, when it is sure.
    """
    risk, share = model.risk, _COUNTING_SHARE_ON_CALLS
    model.blend_bias[CALL, :, AT["handoff"]] -= _HANDOFF_PENALTY_ON_CALLS
    intercepts = risk.bias - (risk.weight * risk.usual).sum(1)
    risk.weight[CALL] = risk.weight[CALL].lerp(risk.weight[UNFAMILIAR], share)
    intercept = intercepts[CALL].lerp(intercepts[UNFAMILIAR], share)
    risk.bias[CALL] = intercept + risk.weight[CALL] @ risk.usual[CALL]
