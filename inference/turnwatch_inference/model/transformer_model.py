"""The live model whose encoder is the pretrained transformer, which training leaves as it is."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from turnwatch_inference.encoder.layout import (
    CUE_COLUMN,
    ENCODING_WIDTHS,
    MEANING_WIDTH,
    PRETRAINED_CUES,
    SENTIMENT_CUES,
)
from turnwatch_inference.encoder.reader import TransformerReader
from turnwatch_inference.features.utterances import Content, Utterance
from turnwatch_inference.model.config import ModelConfig
from turnwatch_inference.model.events import (
    Named,
    count_events,
    find_shared_events,
    name_parameters,
    ramp,
    stack_events,
)
from turnwatch_inference.model.heads import AT, CUE_WIDTH
from turnwatch_inference.model.live import LiveModel, TurnFeatures
from turnwatch_inference.model.signals import EVENTS, SIGNALS
from turnwatch_inference.model.state import RecurrentState
from turnwatch_inference.model.wording import MeaningModel

# RSSN reads only the sentence vector's strongest components. They tell a support chat from small
# talk; with more, it learns which topics failed in training, and flags them in other bots.
_VECTOR_WIDTH = 12
_VECTOR_SCALE = 3.0  # brings a unit vector's components near those of the BiLSTM
_MISRECOGNITION_LOGIT = 7.0  # taken from a cue in a transcript of the lowest confidence
_COMPARISON_COUNT = 4
_PROTEST_CUES = ("complaint", "giving_up", "correction")
# Standard deviations of the noise that is added to these logits in training.
_CUE_NOISE = dict.fromkeys(SENTIMENT_CUES, 1.0) | dict.fromkeys(
    ("misunderstood", *_PROTEST_CUES), 2.5
)


class TransformerModel(LiveModel):
    wording: MeaningModel
    encoded_width = sum(ENCODING_WIDTHS)

    def __init__(self, config: ModelConfig, reader: TransformerReader) -> None:
        observed_width = 2 * CUE_WIDTH + len(_PROTEST_CUES) + _COMPARISON_COUNT + 2 * len(EVENTS)
        super().__init__(config, _VECTOR_WIDTH, observed_width, len(SIGNALS))
        self.reader = reader
        self.noise_scale = nn.Buffer(torch.zeros(self.encoded_width), persistent=False)
        for cue, deviation in _CUE_NOISE.items():
            self.noise_scale[MEANING_WIDTH + CUE_COLUMN[cue]] = deviation
        self.wording = MeaningModel(MEANING_WIDTH, self.width - CUE_WIDTH)

    def read(self, contents: Sequence[Content]) -> list[Utterance]:
        return self.reader.read(contents)

    def encode(self, utterances: Sequence[Utterance]) -> Tensor:
        encodings = np.array([utterance.encoding for utterance in utterances])
        return torch.from_numpy(encodings).to(self.device)

    def extract_features(
        self, encoded: Tensor, parameters: Tensor, past: RecurrentState
    ) -> TurnFeatures:
        if self.training:  # the encoder is surer of texts that it was trained on than of any other
            encoded = encoded + torch.randn_like(encoded) * self.noise_scale
        meaning, cue_logits, other_logits, numbers = encoded.split_with_sizes(ENCODING_WIDTHS, 2)
        given = name_parameters(parameters)
        is_user, is_bot, is_new = given["is_user"], given["is_bot"], 1 - given["repeats"]

        # A garbled transcript may resemble anything, so it counts only where the cue is very clear.
        is_unsure = given["has_asr_confidence"] * ramp(given["asr_confidence"], 0.5, 0.1)
        penalty = _MISRECOGNITION_LOGIT * is_unsure[..., None]
        cues = self._get_cue_probabilities(cue_logits - penalty)  # a softmax ignores the shift
        customer_cues = (other_logits - penalty).sigmoid() * is_user[..., None]
        said = dict(zip(PRETRAINED_CUES, customer_cues.unbind(2), strict=True))

        compared = _compare_with_earlier_turns(meaning, numbers, given, past)
        shared = find_shared_events(given, cues)
        is_answer = is_bot * is_new * (1 - shared["misunderstood"])
        rephrases = ramp(compared["to_customer"], 0.5, 0.8) * (1 - compared["customer_numbers"])
        paraphrases = ramp(compared["to_bot"], 0.55, 0.8) * (1 - compared["bot_numbers"])
        events = stack_events(
            shared
            | {
                "rephrasing": given["says_much"] * is_new * rephrases,
                "complaint": said["complaint"],
                "giving_up": said["giving_up"],
                "missed_question": said["correction"],
                "bot_paraphrases": is_answer * paraphrases,
            }
        )
        counts = count_events(events, past)

        # RSSN sees neither the other side's cues, which are untrained, nor `urgent`.
        is_own_cue = torch.stack([is_user] * AT["misunderstood"] + [is_bot, is_user], 2)
        # A probability near zero hides how near a text came to a cue, and its logit shows that.
        protests = [other_logits[..., PRETRAINED_CUES.index(cue), None] for cue in _PROTEST_CUES]
        margins = [_scale_logits(cue_logits) * is_own_cue * self.trained_cues]
        margins += [_scale_logits(logits) * is_user[..., None] for logits in protests]
        comparisons = torch.stack(list(compared.values()), 2)
        observed = torch.cat([cues * is_own_cue, *margins, comparisons, events, counts], 2)
        vector = _VECTOR_SCALE * meaning[..., :_VECTOR_WIDTH]
        request = (cues[..., AT["asks_for_human"]] >= 0.5).float()
        is_urgent = (said["urgent"] >= 0.5)[..., None]
        is_answered = given["is_agent"][..., None] > 0
        is_pending = past.hold_latest("urgent", is_urgent.float(), is_urgent | is_answered)
        urgent = torch.cat([is_urgent.float(), is_pending], 2)
        return TurnFeatures(vector, meaning, cue_logits, observed, counts, request, urgent)

    def run_wording(self, encoded: Tensor, is_user: Tensor, past: RecurrentState) -> Tensor:
        terms = self.wording.encode(encoded[..., :MEANING_WIDTH], is_user)
        logits: Tensor = self.wording(terms, is_user, past)
        return logits


def _scale_logits(logits: Tensor) -> Tensor:
    """To about 0 for an ordinary text, and at most 3."""
    return 4 * ramp(logits, -8, 8) - 1


def _compare_with_earlier_turns(
    meaning: Tensor, numbers: Tensor, given: Named, past: RecurrentState
) -> Named:
    """Each turn's cosine with the last turn of each side, and whether their numbers differ."""
    compared, turn = {}, torch.cat([meaning, numbers], 2)
    for side, is_chosen in ("customer", given["says_much"]), ("bot", given["is_bot"]):
        before = past.recall(f"latest {side}", turn, 1, turn.shape[2])
        latest = past.hold_latest(f"latest {side}", turn, is_chosen[..., None] > 0)
        earlier = torch.cat([before, latest], 1)[:, :-1]
        compared[f"to_{side}"] = (meaning * earlier[..., :-1]).sum(2)
        own, other = numbers[..., 0], earlier[..., -1]
        compared[f"{side}_numbers"] = ((own != other) & (own > 0) & (other > 0)).float()
    return compared
