"""The live model whose encoder is a BiLSTM over words. It trains from scratch, in any language."""

from collections.abc import Sequence

import torch
from torch import Tensor

from turnwatch_inference.features.utterances import Content, Utterance, read_utterance
from turnwatch_inference.features.words import Vocabulary
from turnwatch_inference.model.bilstm_encoder import BiLstmEncoder, Tokens
from turnwatch_inference.model.config import ModelConfig
from turnwatch_inference.model.events import (
    count_events,
    find_shared_events,
    name_parameters,
    ramp,
    stack_events,
)
from turnwatch_inference.model.heads import AT, CUE_WIDTH
from turnwatch_inference.model.live import LiveModel, TurnFeatures
from turnwatch_inference.model.signals import SIGNALS, TRANSFORMER_READ
from turnwatch_inference.model.state import RecurrentState
from turnwatch_inference.model.wording import NgramModel


class BiLstmModel(LiveModel):
    wording: NgramModel

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        encoder = BiLstmEncoder(config.architecture, len(vocabulary))  # a seed fixes this order
        super().__init__(config, encoder.widths[0], CUE_WIDTH, len(SIGNALS) - len(TRANSFORMER_READ))
        self.vocabulary, self.encoder = vocabulary, encoder
        self.wording = NgramModel(config.ngrams, self.width - CUE_WIDTH)
        self.encoded_width = sum(encoder.widths) + self.wording.width

    def read(self, contents: Sequence[Content]) -> list[Utterance]:
        return [read_utterance(content, self.vocabulary) for content in contents]

    def encode(self, utterances: Sequence[Utterance]) -> Tensor:
        tokens = Tokens.of(utterances, self.device)
        return torch.cat([self.encoder(tokens), self.wording.encode(tokens)], 1)

    def extract_features(
        self, encoded: Tensor, parameters: Tensor, past: RecurrentState
    ) -> TurnFeatures:
        widths = self.encoder.widths
        vector, meaning, cue_logits = encoded[..., : sum(widths)].split_with_sizes(widths, 2)
        given, cues = name_parameters(parameters), self._get_cue_probabilities(cue_logits.detach())
        latest = past.hold_latest("said", meaning.detach(), given["says_much"][..., None] > 0)
        similarity = (meaning.detach() * past.extend_window("said before", latest, 1)[:, :-1]).sum(
            2
        )
        rephrasing = given["says_much"] * (1 - given["repeats"]) * ramp(similarity, 0.5, 0.8)
        events = stack_events(find_shared_events(given, cues) | {"rephrasing": rephrasing})
        request = cues[..., AT["asks_for_human"]] * (given["unfamiliar"] == 0)
        counts, urgent = count_events(events, past), torch.zeros_like(cues[..., :2])
        return TurnFeatures(vector, meaning, cue_logits, cues, counts, request, urgent)

    def run_wording(self, encoded: Tensor, is_user: Tensor, past: RecurrentState) -> Tensor:
        logits: Tensor = self.wording(encoded[..., -self.wording.width :], is_user, past)
        return logits
