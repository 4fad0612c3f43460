"""What contact centres do without a model: hand off on two fallbacks or a request for a human.

The rule reads every field that a platform could give it. Its phrases are English.
"""

import re
from collections.abc import Sequence
from itertools import accumulate

from turnwatch_core.events import Turn

_STAFF = (
    r"(?:humans?|agent|operator|representative|rep|advis[eo]r|manager|supervisor|employee|staff"
    r"|associate|reception|customer\ (?:service|support|care))"
)
_ANYONE = rf"(?:{_STAFF}|person|people|someone|somebody|anyone|anybody|assistant|team|colleague)"
_REQUEST = re.compile(
    rf"""\b(?:
        (?:speak|talk|chat|word)(?:ing)?\ (?:to|with)\ (?:\w+\ ){{0,3}}{_ANYONE}
        | (?:connect|transfer|put|pass|switch|hand)\ (?:\w+\ ){{0,2}}(?:to|with)
          \ (?:\w+\ ){{0,3}}{_ANYONE}
        | (?:want|need|get|give|contact(?:ing)?|reach|call|prefer|like|is\ there)\ (?:me\ )?
          (?:an?\ |the\ |your\ )?(?:{_STAFF}|person|someone|somebody)
        | (?:real|live|actual)\ (?:{_STAFF}|person|people|chat|support)
        | humans? | member\ of\ staff | transfer\ me | put\ me\ thr(?:ough|u) | escalate
        | ^(?:(?:an?|please|just|no)\ )*{_ANYONE}(?:\ (?:please|pls|plz|now|{_ANYONE}))*$
    )\b""",
    re.VERBOSE,
)
_FALLBACK = re.compile(
    r"""\b(?:
        (?:didnt|dont|couldnt|cant|cannot|not|unable\ to)\ (?:quite\ |fully\ |really\ )?
          (?:understand|understood|catch|recogni[sz]e|hear|follow|get\ (?:that|it|you)
            | help\ (?:you\ )?with\ that | have\ an\ answer | find\ an\ answer | know\ how\ to)
        | not\ sure\ (?:i\ (?:understand|understood|follow)|what\ you|how\ to\ (?:help|answer))
        | trouble\ (?:understanding|hearing) | rephras(?:e|ing) | reword | i\ missed\ (?:that|what)
        | say\ that\ again | (?:you|please)\ repeat | (?:ask|asking|say|saying|put)\ (?:\w+\ ){0,3}
          (?:different\ way|another\ way|differently)
        | still\ learning | something\ went\ wrong
    )\b""",
    re.VERBOSE,
)
_REQUEST_INTENT = re.compile(r"human|operator|handoff|escalat|(live|transfer|for|to).?agent", re.I)
_FALLBACK_STEP = re.compile(r"fallback|no.?match|no.?input|not.?underst", re.I)


def rule_alarm(turns: Sequence[Turn]) -> int | None:
    """The position at which the rule first fires."""
    counts = accumulate(map(int, fallbacks(turns)))
    for position, (turn, count) in enumerate(zip(turns, counts, strict=True)):
        if count >= 2 or asks_for_human(turn):
            return position
    return None


def asks_for_human(turn: Turn) -> bool:
    return turn.role == "user" and bool(
        turn.operator_request
        or _REQUEST_INTENT.search(turn.intent or "")
        or _REQUEST.search(_normalize_text(turn.text))
    )


def fallbacks(turns: Sequence[Turn]) -> list[bool]:
    """Flags the first sign of each fallback: a no-match and the apology for it are one."""
    flags, counted = [], False
    for turn in turns:
        if turn.role == "user":
            counted = False
        flags.append(not counted and _is_fallback(turn))
        counted |= flags[-1]
    return flags


def error_counts(turns: Sequence[Turn]) -> list[int]:
    """The rule as a score: fallbacks, requests for a human and repeated prompts so far."""
    errors, last_prompt = [], None
    for turn, fallback in zip(turns, fallbacks(turns), strict=True):
        repeated = False
        if turn.role == "bot" and (prompt := turn.text or turn.activity):
            repeated, last_prompt = prompt == last_prompt, prompt
        errors.append(fallback + repeated + asks_for_human(turn))
    return list(accumulate(errors))


def _is_fallback(turn: Turn) -> bool:
    if turn.status not in (None, "ok") or _FALLBACK_STEP.search(f"{turn.intent} {turn.activity}"):
        return True
    return turn.role == "bot" and (
        turn.activity_type == "reprompt" or bool(_FALLBACK.search(_normalize_text(turn.text)))
    )


def _normalize_text(text: str | None) -> str:
    """Lower-case words, without apostrophes or punctuation."""
    return " ".join(re.findall(r"\w+", re.sub(r"['\u2019]", "", (text or "").lower())))
