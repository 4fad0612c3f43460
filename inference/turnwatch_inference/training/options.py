"""How to train."""

from collections.abc import Callable

from msgspec import Struct, field

from turnwatch_inference.model import config
from turnwatch_inference.model.config import Architecture

Progress = Callable[[str], None]

LOSS_WEIGHTS = {
    "sentiment": 0.3,
    "asks_for_human": 0.3,
    "misunderstood": 0.1,
    "alarming": 0.3,
    "failure": 0.5,
    "handoff": 2.0,
    "satisfaction": 1.0,
    "outcome": 0.2,
    "nps": 0.5,
    "category": 0.5,
}


class Options(Struct, frozen=True):
    seed: int = 0
    architecture: Architecture = Architecture()  # a starting model keeps its own
    # A head that is left out is not trained.
    loss_weights: dict[str, float] = field(default_factory=LOSS_WEIGHTS.copy)
    learning_rate: float = 0.003
    weight_decay: float = 0.05
    batch_dialogs: int = 32
    max_ngrams: int = 100_000
    max_epochs: int = 30
    early_stopping_epochs: int = 3  # without improvement
    average_weights: bool = True
    least_event_weight: float = 0.05  # in the risk formula, against the forecasts
    fits_linear_members: bool = True
    keeps_starter_categories: bool = False  # when fine-tuning on dialogs that teach none


PUBLISHED = Options(
    architecture=config.PUBLISHED,
    loss_weights={"handoff": 1.0, "satisfaction": 0.3},
    learning_rate=0.0015,
    weight_decay=3e-5,
    average_weights=False,
)
