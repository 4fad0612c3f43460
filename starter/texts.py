"""Turns messages and dialogs into single texts, labelled for the cues that are known of them."""

import re
from collections.abc import Iterator

from starter.batches import LabelledText
from starter.corpus import Message, is_for_validation
from turnwatch_core.dialogs import Dialog, TurnLabels
from turnwatch_core.events import Turn
from turnwatch_inference.encoder.layout import SENTIMENT_CUES

Cues = dict[str, float]

LANGUAGES = ("en", "es", "pt", "fr", "de", "it", "nl", "ru", "ar", "hi", "hi-Latn", "zh", "ja")
BOT_LABELS = frozenset({"fallback", "offer", "reply"})
_ALARM_CUES = {
    "request": "asks_for_human",
    **{label: label for label in ("urgent", "complaint", "giving_up")},
}
_NO_ALARM = dict.fromkeys([*_ALARM_CUES.values(), "alarming"], 0.0)
_MAY_BE_FALLBACK = re.compile(
    r"sorry|apolog|understand|catch|rephras|again|not sure|n't|cannot|unable|error|invalid|mean",
    re.IGNORECASE,
)
_MAY_NAME_STAFF = re.compile(
    r"human|agent|person|someone|operator|advis|colleague|team|transfer|representative|call",
    re.IGNORECASE,
)
_MAY_ASK_FOR_STAFF = re.compile(
    r"human|agent|supervisor|manager|representative|speak|escalat", re.I
)
_MAY_BE_URGENT = re.compile(
    r"fraud|stole|theft|scam|hack|unauthori|compromis|suspici|recogni|some(one|body)"
    r"|n.t (make|made)",
    re.IGNORECASE,
)
_NOT_CUSTOMER_SERVICE = ("dialogue-eval", "dbdc3", "dbrc-ja", "brighter")
_MAX_ACCEPTANCE_CHARACTERS = 50
_SHORT_ANSWER_WORDS = 4


def collect_texts(
    messages: list[Message], dialogs: list[Dialog], corpora: dict[str, list[Dialog]]
) -> list[LabelledText]:
    """Each distinct text once for each source."""
    texts = [*map(label_message, messages), *label_own_dialogs(dialogs)]
    texts += label_public_corpora(corpora)
    return list({(text.text, text.source, text.is_user): text for text in texts}.values())


def label_message(message: Message) -> LabelledText:
    labels = message.labels
    if "unreadable" in labels:
        return LabelledText(message.text, "other", "messages", True, _NO_ALARM | {"unreadable": 1})
    is_user = not labels & BOT_LABELS
    cues = (
        _get_customer_cues(labels)
        if is_user
        else {"misunderstood": float("fallback" in labels), "offer": float("offer" in labels)}
    )
    if labels == {"offer"}:  # many open with a reason for the offer
        del cues["misunderstood"]
    return LabelledText(
        message.text, message.language, "messages", is_user, cues | {"unreadable": 0}
    )


def label_own_dialogs(dialogs: list[Dialog]) -> Iterator[LabelledText]:
    """Validation dialogs are left out, so that calibration meets the encoder's mistakes."""
    for dialog in dialogs:
        if is_for_validation(dialog.dialog_id):
            continue
        for turn, labels in zip(dialog.turns, dialog.turn_labels, strict=True):
            if turn.role == "user":
                cues = _get_judged_cues(turn, labels)
            elif turn.status == "no_match":
                cues = {"misunderstood": 1}
            else:
                cues = _get_reply_cues(turn, is_routine=not dialog.failed)
            yield from _label_turn(turn, "dialogs", cues)


def label_public_corpora(corpora: dict[str, list[Dialog]]) -> Iterator[LabelledText]:
    for name, dialogs in corpora.items():
        for dialog in dialogs:
            for turn, labels in zip(dialog.turns, dialog.turn_labels, strict=True):
                if turn.role == "user":
                    cues = _get_public_cues(name, dialog, turn, labels)
                else:
                    cues = _get_reply_cues(turn, is_routine=name != "dbrc-ja")
                yield from _label_turn(turn, name, cues)


def _label_turn(turn: Turn, source: str, cues: Cues) -> Iterator[LabelledText]:
    if turn.text and turn.text.strip():
        language = turn.language or "en"
        cues = cues | {"unreadable": float(language not in LANGUAGES)}
        if turn.role == "user" and len(turn.text) > _MAX_ACCEPTANCE_CHARACTERS:
            cues["acceptance"] = 0
        yield LabelledText(turn.text, language, source, turn.role == "user", cues)


def _get_customer_cues(labels: frozenset[str]) -> Cues:
    cues = {cue: float(label in labels) for label, cue in _ALARM_CUES.items()}
    # An urgent subject stays apart from every other cue, so that a policy can ignore it.
    is_alarming = bool(labels & {"request", "complaint", "giving_up"})
    cues |= {"alarming": float(is_alarming), "acceptance": float("acceptance" in labels)}
    if "correction" in labels or not is_alarming:
        cues["correction"] = float("correction" in labels)
    if "correction" in labels and not is_alarming:  # whether it alarms depends on the dialog
        del cues["alarming"]
    if "request" in labels and "complaint" not in labels:  # "no more bot" is both
        del cues["complaint"]
    if labels & {"upset", "complaint"}:
        return cues | _encode_sentiment("negative")
    if "pleased" in labels:
        return cues | _encode_sentiment("positive")
    is_calm = not labels & {"urgent", "giving_up", "correction"}
    return cues | _encode_sentiment("neutral" if is_calm else None)


def _get_judged_cues(turn: Turn, labels: TurnLabels) -> Cues:
    """A handoff label judges the whole dialog so far, so it does not say which cue a text has."""
    cues = _encode_sentiment(labels.sentiment)
    if labels.handoff == 0:
        cues |= _NO_ALARM
        if _MAY_BE_URGENT.search(turn.text or ""):
            del cues["urgent"]
    elif labels.handoff == 1 and not _MAY_BE_URGENT.search(turn.text or ""):
        cues["alarming"] = 1
    # "Yes" and "0" are requests only after the bot's offer.
    is_answer = len((turn.text or "").split()) <= _SHORT_ANSWER_WORDS
    if not (labels.asks_for_human and is_answer):
        cues["asks_for_human"] = float(bool(labels.asks_for_human))
    return cues


def _get_reply_cues(turn: Turn, *, is_routine: bool) -> Cues:
    """Replies have no labels, but an English one without these words is surely neither."""
    text, cues = turn.text or "", {}
    if is_routine and not _MAY_BE_FALLBACK.search(text) and turn.language in (None, "en"):
        cues["misunderstood"] = 0.0
    if not _MAY_NAME_STAFF.search(text) and turn.language in (None, "en"):
        cues["offer"] = 0.0
    return cues


def _get_public_cues(corpus: str, dialog: Dialog, turn: Turn, labels: TurnLabels) -> Cues:
    cues = _encode_sentiment(labels.sentiment)
    if corpus == "botcomplaints":
        is_complaint = float(labels.sentiment == "negative")
        cues |= {"asks_for_human": 0, "urgent": 0, "complaint": is_complaint}
        return cues | ({} if is_complaint else _NO_ALARM)
    if corpus == "convabuse":
        return cues | {"asks_for_human": 0}
    if corpus in ("bitext", "handoff-nlu"):
        if labels.handoff == 1:
            return {"asks_for_human": 1, "urgent": 0, "giving_up": 0}
        if labels.handoff is None:  # complaints, and ways to reach customer service
            return cues
    cues |= _NO_ALARM | {"correction": 0}
    if dialog.failed or corpus == "dbrc-ja":  # in the second, people react to a breakdown
        del cues["complaint"], cues["alarming"], cues["correction"]
    if corpus in ("star", "tau") and _MAY_ASK_FOR_STAFF.search(turn.text or ""):
        del cues["asks_for_human"]
    if corpus == "tau":  # its simulated customers do leave unhelped
        del cues["giving_up"]
    if corpus not in _NOT_CUSTOMER_SERVICE and _MAY_BE_URGENT.search(turn.text or ""):
        del cues["urgent"]
    return cues


def _encode_sentiment(sentiment: str | None) -> Cues:
    return {} if sentiment is None else {cue: float(cue == sentiment) for cue in SENTIMENT_CUES}
