"""More dialogs from few: each kind of trouble, and of false alarm, inserted into good dialogs.

Real people's dialogs get the same insertions as ours, so that style does not reveal the label.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from random import Random
from typing import Literal

from msgspec.structs import replace

from starter.corpus import Message
from starter.noise import add_noise
from turnwatch_core.dialogs import Dialog, TurnLabels
from turnwatch_core.events import Labels, Role, Turn

LabelledTurn = tuple[Turn, TurnLabels]

_CONTINUE, _HAND_OFF = TurnLabels(handoff=0), TurnLabels(handoff=1)
_FAILED = Labels(outcome="not_solved", satisfaction="unsatisfied")
_GREETINGS = ("hi", "hello", "Hello!", "hey", "Hi there", "good morning", "help", "hi i need help")
_WELCOMES = (
    *("Hello! How can I help you today?", "Hi, what can I do for you?", "Welcome! Ask away."),
    "Good day, you are chatting with our virtual assistant. What brings you here?",
)
_FOLLOW_UPS = ("Is there anything else I can help you with?", "Anything else?", "Was that helpful?")
_BUTTON_LABELS = (
    *("Quick reply", "Selected an option", "Next step please", "User sent a file"),
    *("Preset answers", "Automatic replies", "Canned response", "Standard answers"),
)
_PAYLOAD_PREFIXES = ("btn_account", "FAQ_DELIVERY", "flow_booking_step")
_ITEMS = (
    ("January", "June", "September", "December"),
    ("Monday", "Wednesday", "Friday", "Saturday"),
    ("blue", "black", "large", "the second one"),
)
_ITEM_QUESTIONS = ("and {}?", "ok, what about {}", "thanks. same for {} please", "also for {}?")
_MAX_MISRECOGNITIONS = 2


class Variations:
    def __init__(
        self,
        own_dialogs: Sequence[Dialog],
        real_good_dialogs: Sequence[Dialog],
        messages: Sequence[Message],
        rng: Random,
    ) -> None:
        self._rng, self._own, self._real = rng, own_dialogs, real_good_dialogs
        self._good = [dialog for dialog in own_dialogs if not dialog.failed]
        self._failed = [dialog for dialog in own_dialogs if dialog.failed]
        self._texts = defaultdict(list)
        for message in messages:
            self._texts[message.language, *sorted(message.labels)].append(message.text)
        for dialog in self._good:
            answers = [turn.text for turn in dialog.turns[2:] if turn.role == "bot" and turn.text]
            self._texts[_get_language(dialog), "answer"] += answers

    def create_good_dialogs(self, count: int) -> list[Dialog]:
        weights = {
            lambda: self._reword_dialog(self._good): 6,
            self._insert_repaired_errors: 4,
            self._insert_harmless_message: 2,
            self._repeat_for_other_items: 2,
            self._repeat_greeting: 0.7,
            self._replace_text_with_buttons: 1,
            lambda: self._join_dialogs(self._good): 1,
            self._append_human_agent: 0.5,
            lambda: self._simulate_call(fails=False): 2,
        }
        return self._create_dialogs(weights, count)

    def create_failed_dialogs(self, count: int) -> list[Dialog]:
        weights = {
            lambda: self._reword_dialog(self._failed): 5,
            self._end_with_protest: 2,
            self._end_with_loop: 2,
            lambda: self._join_dialogs(self._failed): 0.7,
            lambda: self._simulate_call(fails=True): 1,
        }
        return self._create_dialogs(weights, count)

    def _create_dialogs(
        self, weights: dict[Callable[[], Dialog], float], count: int
    ) -> list[Dialog]:
        factories = self._rng.choices(list(weights), list(weights.values()), k=count)
        return [self._maybe_greet(create_dialog()) for create_dialog in factories]

    def _reword_dialog(self, dialogs: Sequence[Dialog]) -> Dialog:
        """With typos, and half the time from a platform that logs only text."""
        dialog, is_text_only = self._rng.choice(dialogs), self._rng.random() < 0.5
        turns = [keep_only_text(turn) if is_text_only else turn for turn in dialog.turns]
        return replace(dialog, turns=list(map(self._add_noise, turns)))

    def _simulate_call(self, fails: bool) -> Dialog:
        """A good dialog over a noisy line, drawn again until it ends as `fails` says."""
        while (dialog := self._add_misrecognitions()).failed != fails:
            pass
        return dialog

    def _add_misrecognitions(self) -> Dialog:
        rng = self._rng
        dialog, _ = self._choose_question()
        error_rate, fails = rng.betavariate(1.3, 4), False
        turns: list[LabelledTurn] = []
        prompt = Turn("", "bot", rng.choice(_WELCOMES))
        for turn in dialog.turns[:16]:
            if turn.role != "user":
                turns.append((prompt := keep_only_text(turn), _CONTINUE))
                continue
            error_count = 0
            while not fails and rng.random() < error_rate:
                labels = _HAND_OFF if error_count >= _MAX_MISRECOGNITIONS else _CONTINUE
                turns += [(part, labels) for part in self._misrecognise(dialog, turn, prompt)]
                error_count += 1
                fails = error_count > _MAX_MISRECOGNITIONS or rng.random() < 0.1
            if fails:
                break
            confidence = 1 - rng.random() ** 2 * min(0.9, 0.25 + 1.5 * error_rate)
            turns.append((_transcribe(turn.text, "ok", confidence), _CONTINUE))
        has_text = rng.random() > 0.15
        turns = [
            (replace(turn, channel="ivr", text=turn.text if has_text else None), labels)
            for turn, labels in turns
        ]
        return _create_dialog(turns, _FAILED if fails else dialog.labels)

    def _misrecognise(self, dialog: Dialog, turn: Turn, prompt: Turn) -> tuple[Turn, Turn]:
        """Silence, a rejection, or a false recognition; and the bot's reply to it."""
        rng = self._rng
        answer = self._draw_turn(dialog, "bot", "answer")
        words = f"{turn.text} {answer.text}".split()
        garbled = " ".join(rng.sample(words, min(len(words), rng.randint(1, 4))))
        heard = rng.choice(
            [
                _transcribe("", "no_input", None),
                *[_transcribe(garbled, "no_match", rng.uniform(0.02, 0.5))] * 2,
                *[_transcribe(garbled, "ok", rng.uniform(0.05, 0.6))] * 2,
            ]
        )
        if heard.status == "ok":
            return heard, rng.choice([prompt, answer])
        reprompt = rng.choice([prompt, self._draw_turn(dialog, "bot", "fallback")])
        return heard, replace(reprompt, activity_type=rng.choice(["reprompt", None]))

    def _insert_repaired_errors(self) -> Dialog:
        """The bot fails on a question or several, and the customer's next attempt works."""
        dialog, _ = self._choose_question()
        turns, questions = _pair_turns(dialog), _find_questions(dialog)
        count = min(self._rng.choice([1, 1, 2, 3]), 1 + len(questions) // 3)
        for index in sorted(self._rng.sample(questions, count), reverse=True):
            question = dialog.turns[index]
            error = self._draw_turn(dialog, "bot", "fallback", "fallback", "answer")
            repair = [keep_only_text(question), error, self._retry_question(dialog, question)]
            turns[index : index + 1] = [(turn, _CONTINUE) for turn in repair]
        return _create_dialog(turns, dialog.labels)

    def _insert_harmless_message(self) -> Dialog:
        dialog, index = self._choose_question()
        turns = _pair_turns(dialog)
        message = self._draw_turn(dialog, "user", "near_miss", "upset", "neutral")
        turns.insert(index, (message, _CONTINUE))
        return _create_dialog(turns[self._rng.choice([0, index]) :], dialog.labels)

    def _repeat_for_other_items(self) -> Dialog:
        """The same question and answer about several orders, dates or colours."""
        rng = self._rng
        dialog, index = self._choose_question()
        turns, (question, answer) = _pair_turns(dialog), dialog.turns[index : index + 2]
        numbers = [str(rng.randrange(10, 10**6)) for _ in range(4)]
        for item in rng.sample(rng.choice([numbers, numbers, *_ITEMS]), rng.randint(1, 4)):
            follow_up = _insert_item(question.text, item)
            if _get_language(dialog) == "en" and rng.random() < 0.6:
                follow_up = rng.choice(_ITEM_QUESTIONS).format(item)
            exchange = Turn("", "user", follow_up), Turn("", "bot", _insert_item(answer.text, item))
            turns[index + 2 : index + 2] = [(turn, _CONTINUE) for turn in exchange]
        return _create_dialog(turns, dialog.labels)

    def _repeat_greeting(self) -> Dialog:
        """Some widgets greet when they open, and again after the first message."""
        dialog = self._rng.choice(self._rng.choice([self._good, self._own]))
        turns = _pair_turns(dialog)
        if turns[0][0].role != "bot":
            turns.insert(0, (Turn("", "bot", self._rng.choice(_WELCOMES)), _CONTINUE))
        turns.insert(2, (turns[0][0], turns[1][1] if len(turns) > 1 else _CONTINUE))
        return _create_dialog(turns, dialog.labels)

    def _replace_text_with_buttons(self) -> Dialog:
        """Platforms log one label for every button, or payloads that share a prefix."""
        dialog, label = self._rng.choice(self._good), self._rng.choice(_BUTTON_LABELS)
        prefix = self._rng.choice([None, *_PAYLOAD_PREFIXES])

        def press_button(turn: Turn) -> Turn:
            word = max(re.findall("[A-Za-z]+", turn.text or "") or ["next"], key=len)
            return Turn("", "user", f"{prefix}_{word}" if prefix else label)

        turns = [press_button(turn) if turn.role == "user" else turn for turn in dialog.turns]
        return _create_dialog([(turn, _CONTINUE) for turn in turns], dialog.labels)

    def _join_dialogs(self, endings: Sequence[Dialog]) -> Dialog:
        """Requests that went well, and then one of `endings`."""
        turns: list[LabelledTurn] = []
        follow_up = Turn("", "bot", self._rng.choice(_FOLLOW_UPS))
        for dialog in self._rng.sample(self._good, self._rng.choice([1, 1, 2, 4])):
            turns += [*_pair_turns(dialog), (follow_up, _CONTINUE)]
        last = self._rng.choice(endings)
        return _create_dialog(turns + _pair_turns(last), replace(last.labels, category=None))

    def _end_with_protest(self) -> Dialog:
        dialog, index = self._choose_question()
        label = self._rng.choice(["request", *["complaint", "giving_up"] * 2])
        turns = _pair_turns(dialog)[: index + 1]
        if label == "request" and self._rng.random() < 0.6:
            turns.pop()
        else:
            turns.append((self._draw_turn(dialog, "bot", "fallback", "answer"), _CONTINUE))
        turns.append((self._draw_turn(dialog, "user", label), _HAND_OFF))
        if self._rng.random() < 0.5:
            turns.append((self._draw_turn(dialog, "bot", "fallback", "answer"), _HAND_OFF))
        return _create_dialog(turns, _FAILED)

    def _end_with_loop(self) -> Dialog:
        """The customer calmly tries again, and gets the same answer or another useless one."""
        dialog, index = self._choose_question()
        answer = self._draw_turn(dialog, "bot", "fallback", "answer")
        turns = [*_pair_turns(dialog)[: index + 1], (answer, _CONTINUE)]
        repeats_answer = self._rng.random() < 0.5
        for attempt in range(self._rng.randint(2, 3)):
            if not repeats_answer:
                answer = self._draw_turn(dialog, "bot", "fallback", "fallback", "answer")
            retry = self._retry_question(dialog, dialog.turns[index])
            turns += [(retry, _HAND_OFF if attempt else _CONTINUE), (answer, _HAND_OFF)]
        return _create_dialog(turns, _FAILED)

    def _append_human_agent(self) -> Dialog:
        """A person takes over and solves it, after which the risk must fall."""
        dialog, index = self._choose_question()
        solution = [
            (Turn("", "agent", turn.text) if turn.role == "bot" else turn, labels)
            for turn, labels in _pair_turns(dialog)[index + 1 :]
        ]
        trouble = _pair_turns(self._rng.choice(self._failed))
        # Without the verdict, a takeover counts as a failure at every turn.
        return _create_dialog(trouble + solution, Labels(outcome="solved", verdict="false_alarm"))

    def _maybe_greet(self, dialog: Dialog) -> Dialog:
        if dialog.turns[0].role == "bot" or self._rng.random() > 0.3:
            return dialog
        greeting = Turn("", "user", self._rng.choice(_GREETINGS))
        opening = [greeting, Turn("", "bot", self._rng.choice(_WELCOMES))][self._rng.randrange(2) :]
        channel = dialog.turns[0].channel
        turns = [(replace(turn, channel=channel), _CONTINUE) for turn in opening]
        return _create_dialog(turns + _pair_turns(dialog), dialog.labels)

    def _choose_question(self) -> tuple[Dialog, int]:
        """A good dialog, and the index of a customer's turn that the bot answers."""
        while True:
            dialog = self._rng.choice(self._rng.choice([self._good, self._good, self._real]))
            if questions := _find_questions(dialog):
                return dialog, min(self._rng.choices(questions, k=2))

    def _draw_turn(self, dialog: Dialog, role: Role, *labels: str) -> Turn:
        """A text with one of `labels`, in the language of `dialog`."""
        texts = self._texts[_get_language(dialog), self._rng.choice(labels)]
        return Turn("", role, self._rng.choice(texts or self._texts["en", labels[0]]))

    def _retry_question(self, dialog: Dialog, question: Turn) -> Turn:
        if self._rng.random() < 0.25:
            return self._draw_turn(dialog, "user", "correction")
        words = (question.text or "").split()
        kept = [word for word in words if len(word) > 4 or self._rng.random() < 0.6] or words
        return self._add_noise(Turn("", "user", " ".join(kept)))

    def _add_noise(self, turn: Turn) -> Turn:
        if turn.role != "user" or not turn.text or self._rng.random() < 0.5:
            return turn
        return replace(turn, text=add_noise(turn.text, self._rng))


def keep_only_text(turn: Turn) -> Turn:
    return Turn("", turn.role, turn.text, channel=turn.channel, language=turn.language)


def _insert_item(text: str | None, item: str) -> str:
    replaced, count = re.subn(r"\d+", item, text or "", count=1)
    return replaced if count else f"{item}: {replaced}"


def _get_language(dialog: Dialog) -> str:
    return dialog.turns[0].language or "en"


def _find_questions(dialog: Dialog) -> list[int]:
    return [
        index
        for index, turn in enumerate(dialog.turns[:-1])
        if turn.role == "user" and turn.text and dialog.turns[index + 1].role == "bot"
    ]


def _transcribe(
    text: str | None, status: Literal["ok", "no_match", "no_input"], confidence: float | None
) -> Turn:
    words = re.sub(r"[.,!?]", "", text or "").lower()
    return Turn("", "user", words, status=status, asr_confidence=confidence, modality="speech")


def _pair_turns(dialog: Dialog) -> list[LabelledTurn]:
    return list(zip(dialog.turns, dialog.turn_labels, strict=True))


def _create_dialog(turns: list[LabelledTurn], labels: Labels) -> Dialog:
    """All on the first turn's channel, wherever the other turns came from."""
    on_channel = [replace(turn, channel=turns[0][0].channel) for turn, _ in turns]
    return Dialog("", on_channel, [turn_labels for _, turn_labels in turns], labels)
