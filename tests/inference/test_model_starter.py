"""What the shipped starter model must catch, and what it must leave alone."""

import json
from functools import cache
from pathlib import Path

import pytest

from turnwatch_core.dialogs import Dialog, TurnLabels
from turnwatch_core.events import Turn
from turnwatch_core.files import read_dialogs
from turnwatch_core.scoring import REQUEST_RISK, URGENT_REASON
from turnwatch_inference.engine.loading import load_scorer
from turnwatch_inference.engine.predicting import predict_dialogs
from turnwatch_inference.engine.predictions import UNFAMILIAR_REASON
from turnwatch_inference.manifest import STARTER

scorer = cache(load_scorer)
ROLES = {"u": "user", "b": "bot", "a": "agent"}


def score(*turns):
    """Each is a Turn, or a line such as `u: hello`."""
    turns = [
        turn if isinstance(turn, Turn) else Turn("d", ROLES[turn[0]], turn[3:]) for turn in turns
    ]
    [(_, predictions)] = predict_dialogs(
        scorer(), [Dialog("d", turns, [TurnLabels()] * len(turns))]
    )
    return predictions


def call(role, **fields):
    return Turn("d", role, channel="ivr", **fields)


LOOP = [
    *("u: my card was charged two times", "b: You can see your payments under Billing."),
    *("u: one of them is a mistake", "b: You can see your payments under Billing."),
    *("u: how do I get that money back", "b: You can see your payments under Billing."),
]
FAILING = {
    "asked for a person": ["b: How can I help?", "u: could a real employee take over please"],
    "repeating itself": LOOP,
    "could not understand": [
        *("u: change the delivery day", "b: Sorry, I don't follow."),
        *("u: I want my parcel on another day", "b: I didn't get that, could you rephrase?"),
        *("u: deliver it on a different day", "b: Hmm, I'm not sure what you mean."),
    ],
    "complaining": [
        "u: cancel my plan",
        "b: See our offers!",
        "u: you are a useless stupid machine",
    ],
    "giving up": [
        *("u: is my claim approved", "b: Claims can be filed online."),
        "u: ok never mind, I'll ring the office instead",
    ],
    "in other words": [
        *("u: my card was charged two times", "b: You can see your payments under Billing."),
        *("u: one of them is a mistake", "b: All of your payments are listed on the Billing page."),
        *("u: how do I get that money back", "b: Open Billing to view each payment you have made."),
    ],
    "missed the question": [
        *("u: can I pause my plan", "b: To upgrade, open Settings and choose a plan."),
        *("u: no, I meant pausing it", "b: Our annual plan saves you two months."),
        "u: that is not what I asked, I want to pause",
    ],
    "no answer": [call("bot", text="Say your postcode."), call("user", status="no_input")] * 3,
    "not understood": [call("bot", activity="ask"), call("user", status="no_match")] * 3,
}
GOOD = [
    ["u: Hi, I need to update the email on my account", "b: Sure, what is the new address?"],
    [
        "u: the kettle broke after two days, awful quality",
        "b: I'm sorry about that. A replacement ships today.",
        "u: ok thanks",
    ],
    ["u: my travel agent booked it, can I cancel one person", "b: Yes. Which passenger?"],
    [
        *("u: my bil", "b: Sorry, I didn't get that.", "u: I want to see my bill"),
        *("b: Your March bill is 42.10, due on the 9th.", "u: great"),
    ],
    [
        *("b: Is the light on?", "u: yes", "b: Is the cable plugged in?", "u: yes"),
        *("b: Can you see the network now?", "u: yes", "b: Then you are all set."),
    ],
]
LANGUAGES = {
    "en": ("pls have somebody ring me abt my invoice", "when does the shop open on sunday"),
    "es": ("necesito que me atienda un asesor", "a que hora abre la tienda el domingo"),
    "pt": ("quero falar com um atendente sobre a fatura", "que horas a loja abre no domingo"),
    "fr": ("passez-moi un conseiller svp", "à quelle heure ouvre le magasin dimanche"),
    "de": ("verbinden Sie mich mit einem Mitarbeiter", "wann öffnet der Laden am Sonntag"),
    "it": ("vorrei parlare con un operatore", "a che ora apre il negozio domenica"),
    "nl": ("mag ik een medewerker spreken", "hoe laat gaat de winkel zondag open"),
    "ru": ("соедините меня с оператором", "во сколько магазин открывается в воскресенье"),
    "ar": ("أريد التحدث مع موظف", "متى يفتح المتجر يوم الأحد"),
    "hi": ("मुझे किसी इंसान से बात करनी है", "रविवार को दुकान कब खुलती है"),
    "hi-Latn": ("customer care se baat karwa do", "sunday ko dukaan kab khulti hai"),
    "zh": ("请帮我转人工客服", "商店星期天几点开门"),
    "ja": ("担当者と話したいです", "日曜日は何時に開店しますか"),
}
CASE_FILES = (
    *("cases/decisions.jsonl", "cases/greeting_again_after_first_message.jsonl"),
    *("cases/button_payloads.jsonl", "cases/button_titles.control.jsonl"),
    "../core/wrapped_dialogs/control.jsonl",
)


@pytest.mark.parametrize("reason", FAILING)
def test_it_catches_and_says_why(reason):
    last = score(*FAILING[reason])[-1]
    assert last.risk >= scorer().threshold
    assert any(reason in phrase for phrase in last.reasons), last.reasons


@pytest.mark.parametrize("lines", GOOD)
def test_it_leaves_alone(lines):
    predictions = score(*lines)
    assert max(prediction.risk for prediction in predictions) < scorer().threshold
    assert predictions[-1].reasons == []


def test_the_platform_s_operator_request_is_believed():
    [request] = score(call("user", modality="dtmf", operator_request=True))
    assert request.asks_for_human
    assert request.transferable
    assert request.risk >= scorer().threshold


@pytest.mark.parametrize(
    ("question", "answer", "asks"),
    [
        ("I can't do that. Would you like to talk to an agent?", "yes", True),
        ("Shall I put you through to an adviser now?", "Yes please, thanks!", True),
        ("Would you like to talk to an agent?", "no thanks", False),
        ("Would you like to talk to an agent?", "ok never mind, found it", False),
        ("Do you want an agent, or shall I try again?", "ok", False),
        ("Can I connect you with one of our live agents?", "sure", True),
        ("Do you want an appointment with a mortgage adviser?", "yes", False),
        ("Would you like to add a colleague to the account?", "yes", False),
        ("Do you want to change your operator?", "yes", False),
        ("Did you speak to your travel agent?", "yes", False),
        ("Did you speak to an agent yesterday?", "yes", False),
        ("An agent can help later. Is your order number 1234?", "yes", False),
    ],
)
def test_a_yes_to_the_offer_of_a_person_is_a_request(question, answer, asks):
    assert score("u: I need a refund", f"b: {question}", f"u: {answer}")[-1].asks_for_human == asks


def test_the_risk_falls_once_a_human_has_helped():
    rescue = [
        *("a: I can see both charges, and have refunded one.", "u: when will it arrive"),
        *("a: Within three working days.", "u: Good, thanks"),
    ]
    assert score(*LOOP, *rescue)[-1].risk < scorer().threshold / 2


@pytest.mark.parametrize(
    "text",
    [
        "Siparişimin nerede olduğunu öğrenmek istiyorum",
        "Chciałbym wiedzieć, gdzie jest moja paczka",
        "주문한 물건이 어디에 있는지 알고 싶어요",
    ],
)
def test_another_language_is_reported_and_not_called_healthy(text):
    [prediction] = score(f"u: {text}")
    assert prediction.reasons == [UNFAMILIAR_REASON]
    assert 0.25 < prediction.risk < scorer().threshold
    assert prediction.satisfaction is None


def test_short_answers_do_not_make_a_language_known():
    lines = [
        "b: Dzień dobry, czy chcesz sprawdzić swoją fakturę?",
        "u: ok",
        "b: Coś jeszcze?",
        "u: ok",
    ]
    assert all(UNFAMILIAR_REASON in prediction.reasons for prediction in score(*lines))


def test_names_and_addresses_are_not_another_language():
    lines = ["u: Oluwafemi Adebayo-Krzyzewski", "b: And where?", "u: 14 Llanfair Rd, Pontypridd"]
    assert all(prediction.satisfaction for prediction in score(*lines))


def test_typos_are_not_another_language():
    [prediction] = score("u: humna agnet")
    assert prediction.asks_for_human


def test_a_loop_is_caught_in_any_language():
    loop = ["u: 주문한 물건이 어디에 있어요", "b: 죄송합니다 이해하지 못했습니다"] * 4
    assert score(*loop)[-1].risk >= scorer().threshold


@pytest.mark.parametrize(("request_text", "question"), LANGUAGES.values(), ids=LANGUAGES)
def test_a_request_is_told_from_a_question_in_every_language(request_text, question):
    [asked], [ordinary] = score(f"u: {request_text}"), score(f"u: {question}")
    assert asked.asks_for_human
    assert asked.reasons[0] == "the customer asked for a person"
    assert ordinary.risk < scorer().threshold
    assert (ordinary.asks_for_human, ordinary.reasons) == (False, [])


@pytest.mark.parametrize(
    "text",
    [
        "somebody has taken money out of my account and it was not me",
        "there is a strong smell of gas from the boiler",
        "my husband died last week and I have to close his account",
        "Ich schalte jetzt meinen Anwalt ein",
    ],
)
def test_an_urgent_subject_holds_the_risk_until_a_person_answers(text):
    raised, pending, answered = score(f"u: {text}", "b: One moment.", "a: I am here to help.")
    assert [bool(prediction.urgent) for prediction in (raised, pending, answered)] == [
        True,
        False,
        False,
    ]
    assert raised.reasons[0] == pending.reasons[0] == URGENT_REASON
    assert min(raised.risk, pending.risk) >= REQUEST_RISK > answered.risk


@pytest.mark.parametrize(
    ("text", "confidence", "asks"),
    [
        ("call call them", 0.14, False),
        ("customer service", 0.7, True),
        ("0", None, True),
        ("1", None, False),
    ],
)
def test_a_call_s_answer_to_a_menu(text, confidence, asks):
    menu = call("bot", text="For billing, press 1. Press 0 for an operator.")
    assert (
        score(menu, call("user", text=text, asr_confidence=confidence))[-1].asks_for_human == asks
    )


@pytest.mark.parametrize("position", [0, 12, 24])
def test_a_request_is_heard_anywhere_in_a_long_message(position):
    sentences = [
        "I ordered a sofa in March, and the delivery date has moved twice since then."
    ] * 24
    assert not score("u: " + " ".join(sentences))[0].asks_for_human
    sentences.insert(position, "Please let me speak to one of your staff.")
    assert score("u: " + " ".join(sentences))[0].asks_for_human


def test_every_head_is_near_its_base_rate_after_a_greeting():
    [greeting] = score("b: Hello, how can I help you today?")
    assert 0.1 < greeting.risk < 0.3
    assert 0.1 < greeting.satisfaction["unsatisfied"] < 0.3
    assert 0.1 < greeting.completion["not_solved"] < 0.3
    assert 6 < greeting.nps < 8


def read_cases(name):
    """Each dialog, and whether its id or its `expected` field says that it needs a person."""
    path = Path(__file__).parent / name
    rows = map(json.loads, path.read_text("utf-8").splitlines())
    return [
        pytest.param(
            dialog,
            row.get("expected") == "handoff" or dialog.dialog_id.startswith("bad"),
            id=f"{path.stem}-{dialog.dialog_id}",
        )
        for row, dialog in zip(rows, read_dialogs(path), strict=True)
    ]


@pytest.mark.parametrize(
    ("dialog", "needs_person"), [case for name in CASE_FILES for case in read_cases(name)]
)
def test_the_decision_on_a_case(dialog, needs_person):
    peak = max(prediction.risk for prediction in score(*dialog.turns))
    assert (peak >= scorer().threshold) == needs_person


def test_it_is_small():
    assert sum(path.stat().st_size for path in STARTER.iterdir()) < 45_000_000
