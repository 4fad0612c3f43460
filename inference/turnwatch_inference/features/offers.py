"""English phrases for a bot's offer of a person and the customer's yes, for BiLSTM models.

Dialog files have no labels for either, so a model trained from scratch cannot learn them.
"""

import re

_OFFER = re.compile(
    r"""\b(would|shall|should|can|may|do|want)\b [^.?!]{0,40}
    \b( (talk|speak|chat | (connect|transfer|put|hand|pass)\ you) (\ through|\ over)? \ (to|with)
      | like | prefer | want | get\ you )
    \ (an?|one\ of\ our) (\ (live|human|support|customer\ service))?
    \ (agent|human|(real\ )?person|representative|advis[eo]r|operator|colleague)s?\b
    [^.?!]{0,60} \? \W* $""",
    re.IGNORECASE | re.VERBOSE,
)
_ALTERNATIVE = re.compile(r"\bor\b[^.?!]*\?\W*$", re.IGNORECASE)  # a yes to it says nothing
_YES = re.compile(
    r"(\W*\b(y|yes+|yeah?|yep|yup|ok|okay|sure|fine|please|pls|plz|do|that|go ahead)\b)+"
    r"(\W+thanks?( you)?)?\W*",
    re.IGNORECASE,
)
_LAST_SENTENCE, _SHORT_ANSWER = 200, 30  # characters


def offers_a_person(text: str) -> bool:
    end = text[-_LAST_SENTENCE:]
    return "?" in end and bool(_OFFER.search(end)) and not _ALTERNATIVE.search(end)


def says_yes(text: str) -> bool:
    return len(text) <= _SHORT_ANSWER and bool(_YES.fullmatch(text))
