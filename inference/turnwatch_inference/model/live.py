"""The whole model: three members, their blend, and the risk. A subclass supplies the encoder."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from turnwatch_core.scoring import REQUEST_RISK
from turnwatch_inference.engine.step_output import StepOutput
from turnwatch_inference.features.parameters import COLUMN, PARAMETERS
from turnwatch_inference.features.utterances import SYMBOL_FIELDS, Content, Utterance
from turnwatch_inference.model.completion import CompletionModel
from turnwatch_inference.model.config import ModelConfig
from turnwatch_inference.model.heads import AT, CUE_WIDTH, CUES, get_head_columns
from turnwatch_inference.model.risk import RiskFormula, compute_forecasts, get_situations
from turnwatch_inference.model.rssn import Rssn
from turnwatch_inference.model.signals import OBSERVED, READ, SITUATIONS, UNFAMILIAR
from turnwatch_inference.model.state import RecurrentState
from turnwatch_inference.model.wording import WordingModel

MEMBERS = ("network", "wording", "completion")
SIDES = (0, 1)


class TurnFeatures(NamedTuple):
    """What a model takes from each turn's encoding and the turns before it."""

    vector: Tensor
    meaning: Tensor  # a unit vector, to compare turns by
    cue_logits: Tensor
    observed: Tensor  # for RSSN, beside the interaction parameters
    event_counts: Tensor
    request: Tensor  # the probability that the text asks for a person
    urgent: Tensor  # as in `StepOutput`


class MemberOutputs(NamedTuple):
    """What the members make of each turn, before anything fitted on held-out dialogs."""

    members: Tensor  # logits: [..., MEMBERS, columns]
    local_satisfaction: Tensor
    signals: Tensor
    situation: Tensor
    request: Tensor  # the probability that the customer asks for a person
    urgent: Tensor
    side: Tensor  # 1 for the customer's turns, 0 for those of whoever serves them


class RiskOutput(NamedTuple):
    risk: Tensor
    terms: Tensor  # what each signal added to the risk's logit
    logits: Tensor
    handoff: Tensor


class LiveModel(nn.Module, ABC):
    encoded_width: int
    wording: WordingModel
    ceiling: Tensor
    blend: Tensor
    blend_bias: Tensor

    def __init__(
        self, config: ModelConfig, vector_width: int, observed_width: int, signal_count: int
    ) -> None:
        super().__init__()
        self.config = config
        self.columns = get_head_columns(len(config.categories))
        self.width = self.columns["category"].stop
        self.rssn = Rssn(config.architecture, len(config.categories), vector_width, observed_width)
        self.completion = CompletionModel()
        self.risk = RiskFormula(signal_count)
        self.register_buffer("ceiling", torch.zeros(len(PARAMETERS)))
        kinds = len(SITUATIONS), len(SIDES)
        self.register_buffer("blend", torch.zeros(*kinds, len(MEMBERS), self.width))
        self.register_buffer("blend_bias", torch.zeros(*kinds, self.width))
        trained = [cue in config.heads for cue, width in CUES.items() for _ in range(width)]
        self.trained_cues = nn.Buffer(torch.tensor(trained), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.ceiling.device

    @abstractmethod
    def read(self, contents: Sequence[Content]) -> list[Utterance]: ...

    @abstractmethod
    def encode(self, utterances: Sequence[Utterance]) -> Tensor:
        """All that depends on an utterance alone."""

    @abstractmethod
    def extract_features(
        self, encoded: Tensor, parameters: Tensor, past: RecurrentState
    ) -> TurnFeatures: ...

    @abstractmethod
    def run_wording(self, encoded: Tensor, is_user: Tensor, past: RecurrentState) -> Tensor:
        """The logits of the linear member that reads the text."""

    def create_blank_inputs(self, dialog_count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Of the shapes that `step` takes, for one turn of each dialog."""
        widths = self.encoded_width, len(PARAMETERS), len(SYMBOL_FIELDS)
        blanks = (torch.zeros(dialog_count, 1, width, device=self.device) for width in widths)
        return next(blanks), next(blanks), next(blanks).long()

    def scale_parameters(self, parameters: Tensor) -> Tensor:
        """Kept within what training saw, so that a very long dialog is not extrapolated."""
        return parameters.log1p().minimum(self.ceiling)

    def run_network(
        self, features: TurnFeatures, parameters: Tensor, past: RecurrentState
    ) -> tuple[Tensor, Tensor]:
        """Every head's logits by the encoder and RSSN alone, and the local satisfaction."""
        observed = torch.cat([self.scale_parameters(parameters), features.observed], 2)
        is_user = parameters[..., COLUMN["is_user"], None]
        logits, local = self.rssn(features.vector, features.meaning, observed, is_user, past)
        return torch.cat([features.cue_logits, logits], 2), local

    def forward(
        self, encoded: Tensor, parameters: Tensor, symbols: Tensor, past: RecurrentState
    ) -> MemberOutputs:
        """Inputs are [dialogs, turns, ...]: from `encode`, the tracker and the utterances."""
        is_user = parameters[..., COLUMN["is_user"]]
        features = self.extract_features(encoded, parameters, past)
        network, local = self.run_network(features, parameters, past)
        wording = self.run_wording(encoded, is_user[..., None], past)
        completion = self.completion(self.scale_parameters(parameters), symbols, past)
        linear = [
            functional.pad(logits, (CUE_WIDTH, self.width - CUE_WIDTH - logits.shape[2]))
            for logits in (wording, completion)
        ]
        members = torch.stack([network, *linear], 2)

        counts, shared = features.event_counts, len(OBSERVED) + len(READ)
        signals = [counts[..., :shared], compute_forecasts(members), counts[..., shared:]]
        request = features.request.maximum(parameters[..., COLUMN["operator_request"]]) * is_user
        situation = get_situations(parameters)
        return MemberOutputs(
            members,
            local,
            torch.cat(signals, 2),
            situation,
            request,
            features.urgent,
            is_user.long(),
        )

    def blend_members(self, outputs: MemberOutputs) -> RiskOutput:
        kind = outputs.situation, outputs.side
        logits = (outputs.members * self.blend[kind]).sum(-2) + self.blend_bias[kind]
        handoff = REQUEST_RISK * outputs.request
        if "handoff" in self.config.heads:
            readable = outputs.situation != UNFAMILIAR
            handoff = handoff.maximum(logits[..., AT["handoff"]].sigmoid() * readable)
        risk, terms = self.risk(outputs.signals, outputs.situation, handoff)
        return RiskOutput(risk, terms, logits, handoff)

    def step(
        self, encoded: Tensor, parameters: Tensor, symbols: Tensor, past: RecurrentState
    ) -> StepOutput[Tensor]:
        outputs: MemberOutputs = self(encoded, parameters, symbols, past)
        fields = outputs._asdict() | self.blend_members(outputs)._asdict()
        return StepOutput(*(fields[name] for name in StepOutput._fields))

    def _get_cue_probabilities(self, logits: Tensor) -> Tensor:
        sentiment, binary = logits[..., : CUES["sentiment"]], logits[..., CUES["sentiment"] :]
        return torch.cat([sentiment.softmax(2), binary.sigmoid()], 2) * self.trained_cues
