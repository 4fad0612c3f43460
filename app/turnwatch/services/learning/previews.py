"""What a watch list would have matched among the latest stored dialogs."""

import threading

from msgspec import Struct

from turnwatch.services.gateway import Gateway
from turnwatch.services.learning.promotions import open_serving_scorer
from turnwatch_core.watch_lists.definitions import WatchList
from turnwatch_core.watch_lists.matching import build_matchers, embed_sentences
from turnwatch_storage.history import History

_MAX_DIALOGS = 1000
_MAX_MESSAGES = 5000
_MAX_LISTED = 25
_LOCK = threading.Lock()  # each preview loads a model and takes a core


class Message(Struct):
    dialog_id: str
    episode: int
    text: str
    score: float


class Preview(Struct):
    dialogs: int
    matched: int  # dialogs
    matches: list[Message]  # distinct texts, evenly from the highest score to the lowest
    near_misses: list[Message]


def preview_watch_list(gateway: Gateway, watch_list: WatchList) -> Preview:
    condition = "1" if watch_list.bot_id is None else "bot_id = %(bot_id)s"
    history = History(gateway.queries.database)
    dialogs, texts = [], dict[str, None]()
    for dialog in history.list_latest_dialogs(_MAX_DIALOGS, condition, bot_id=watch_list.bot_id):
        turns = (stored.turn for stored in dialog.turns)
        own = [turn.text for turn in turns if turn.role == "user" and turn.text][:_MAX_MESSAGES]
        dialogs.append((dialog.status, own))
        texts |= dict.fromkeys(own)
        if len(texts) >= _MAX_MESSAGES:
            break
    with _LOCK, open_serving_scorer(gateway) as scorer:
        [matcher] = build_matchers([watch_list], scorer)
        vectors = embed_sentences(scorer, list(texts))
    scores = {
        text: matcher.compute_score(text, one) for text, one in zip(texts, vectors, strict=True)
    }

    best = [
        Message(
            status.dialog_id, status.episode, text := max(own, key=scores.__getitem__), scores[text]
        )
        for status, own in dialogs
        if own
    ]
    distinct = sorted({one.text: one for one in best}.values(), key=lambda one: -one.score)
    matches = [message for message in distinct if message.score >= watch_list.threshold]
    return Preview(
        dialogs=len(dialogs),
        matched=sum(message.score >= watch_list.threshold for message in best),
        matches=matches[:: -(-len(matches) // _MAX_LISTED) or 1],
        near_misses=distinct[len(matches) :][:_MAX_LISTED],
    )
