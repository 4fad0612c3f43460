"""Masking turns in the context of their dialogs. docs/privacy.md gives the design."""

import math
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

from turnwatch_core.events import Turn
from turnwatch_core.memory import compute_max_open_dialogs
from turnwatch_core.messages import Erase
from turnwatch_core.redaction.context import DialogContext
from turnwatch_core.redaction.late_questions import Revision
from turnwatch_core.redaction.text import DEFAULT_RULES, MaskingRules
from turnwatch_core.settings import Masking, Settings, load_settings

_MAX_BOTS_PER_ID = 16
_KINDS_BY_SETTING = {"birth_date": "born"}


def build_rules(masking: Masking) -> MaskingRules:
    kinds = frozenset(_KINDS_BY_SETTING.get(kind, kind) for kind in masking.keep)
    return MaskingRules(kinds, masking.patterns)


def mask_dialog(turns: Sequence[Turn], rules: MaskingRules | None = None) -> None:
    """Mask a whole dialog in place, as it would be masked live. `rules` default to the settings."""
    context, rules = DialogContext(), rules or _load_rules()
    for turn in turns:
        if revision := context.mask_turn(turn, rules):
            revision.original.text = revision.revised.text


@cache  # a file has many dialogs
def _load_rules() -> MaskingRules:
    return build_rules(load_settings().masking)


class _Dialogs:
    """The dialogs that share a `dialog_id`."""

    __slots__ = ("by_bot", "last_arrival")

    def __init__(self) -> None:
        self.by_bot: dict[str | None, DialogContext] = {}
        self.last_arrival = 0.0

    def get_context(self, bot_id: str | None) -> DialogContext:
        by_bot = self.by_bot
        if bot_id is None and len(by_bot) == 1:
            return next(iter(by_bot.values()))
        if bot_id not in by_bot:
            is_first_named = list(by_bot) == [None]
            by_bot[bot_id] = by_bot.pop(None) if is_first_named else DialogContext()
            if len(by_bot) > _MAX_BOTS_PER_ID:
                del by_bot[next(iter(by_bot))]
        return by_bot[bot_id]


class Masker:
    """The contexts of the recent dialogs, in memory only. Safe to share between threads.

    Turns must have their public ids and arrival stamps.
    """

    def __init__(
        self,
        rules: MaskingRules = DEFAULT_RULES,
        idle_seconds: float = math.inf,
        max_dialogs: float = math.inf,
    ) -> None:
        self._rules = rules
        self._idle_seconds = idle_seconds
        self._max_dialogs = max_dialogs
        self._dialogs: OrderedDict[str, _Dialogs] = OrderedDict()  # least recently used first
        self._lock = threading.Lock()

    @classmethod
    def from_settings(cls, settings: Settings) -> "Masker":
        max_dialogs = settings.max_open_dialogs or compute_max_open_dialogs()
        return cls(build_rules(settings.masking), settings.idle_seconds, max_dialogs)

    def mask_turns(self, turns: Sequence[Turn], is_context_current: bool = True) -> list[Turn]:
        """Mask in place. Unless `is_context_current`, no remembered question keeps a number.

        Returns revisions of earlier turns, which a question among `turns` shows to be private.
        """
        by_context, revisions = defaultdict(list), []
        for turn in turns:
            with self._lock:
                context = self._get_context(turn)
                if not is_context_current and context not in by_context:
                    context.mark_stale()
                if revision := context.mask_turn(turn, self._rules):
                    revisions.append(revision)
            by_context[context].append(turn)
        for context, dialog in by_context.items():
            if len(dialog) > 1 and any(
                first.time > second.time for first, second in pairwise(dialog)
            ):
                self._mask_in_time_order(dialog, context)
        return _apply_revisions(revisions, turns) if revisions else []

    def get_last_arrival(self, dialog_id: str) -> float:
        """Of the dialog's latest turn; 0 if its context is not in memory."""
        with self._lock:
            dialogs = self._dialogs.get(dialog_id)
        return dialogs.last_arrival if dialogs else 0.0

    def apply_accepted(self, inputs: Iterable[object]) -> None:
        """Follow what is on the dialog log, whichever process put it there."""
        for item in inputs:
            with self._lock:
                if isinstance(item, Turn):
                    self._get_context(item).add_masked_turn(item)
                elif isinstance(item, Erase):
                    self._dialogs.pop(item.dialog_id, None)

    def restore(self, stored_turns: Iterable[Turn], logged_inputs: Sequence[object]) -> None:
        """The log may begin before the stored turns, so a turn in both takes the log's order."""
        logged_turns = (item for item in logged_inputs if isinstance(item, Turn))
        logged_ids = {(turn.dialog_id, turn.turn_id) for turn in logged_turns}
        self.apply_accepted(
            turn for turn in stored_turns if (turn.dialog_id, turn.turn_id) not in logged_ids
        )
        self.apply_accepted(logged_inputs)

    def _mask_in_time_order(self, turns: list[Turn], context: DialogContext) -> None:
        """A second pass, for answers that stand before their questions in one request."""
        reordered = DialogContext(context.values)
        for turn in sorted(turns, key=lambda turn: turn.time):
            with self._lock:
                if reordered.expects_private_value(turn):
                    reordered.mask_turn(turn, self._rules)
                else:
                    reordered.add_masked_turn(turn)

    def _get_context(self, turn: Turn) -> DialogContext:
        dialogs = self._dialogs.pop(turn.dialog_id, None) or _Dialogs()
        while self._dialogs and (
            len(self._dialogs) >= self._max_dialogs
            or next(iter(self._dialogs.values())).last_arrival < turn.arrival - self._idle_seconds
        ):
            self._dialogs.popitem(last=False)
        dialogs.last_arrival = turn.arrival
        self._dialogs[turn.dialog_id] = dialogs
        return dialogs.get_context(turn.bot_id)


def _apply_revisions(revisions: list[Revision], unsent: Sequence[Turn]) -> list[Turn]:
    """Changes the `unsent` turns in place, and returns the revisions of all others."""
    unsent_ids, remaining = set(map(id, unsent)), []
    for original, revised in revisions:
        if id(original) in unsent_ids:
            original.text = revised.text
        else:
            remaining.append(revised)
    return remaining
