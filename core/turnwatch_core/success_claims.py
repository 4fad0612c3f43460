"""Whether a bot's reply reports a completed action, or admits a failure. Phrase patterns only."""

import re

_SCANNED_LENGTH = 2_000

_DONE = (
    r"(?:booked|cancell?ed|changed|completed?|confirmed|created|credited|processed|placed|issued"
    r"|refunded|updated|modified|submitted|scheduled|rescheduled|reserved|sent|shipped|added"
    r"|removed|deleted|exchanged|initiated|applied|activated|reset|paid|transferred|upgraded"
    r"|blocked|unblocked|unlocked|closed|saved|made|moved|fixed|resolved|approved|done)"
)
_ADVERB = r"(?:(?:now|just|already|all|gone ahead and) )*"
_CLAIM = re.compile(
    "|".join(
        (
            rf"\b(?:ha(?:s|ve) {_ADVERB}been|i(?:'ve| have| just)?|we(?:'ve| have)|is|are|was)"
            rf" {_ADVERB}(?:successfully )?{_DONE}\b",
            r"\bsuccessful(?:ly)?\b|\ball set\b|\bwent through\b|\bon its way\b|^(?:all )?done\b",
            r"\b(?:con éxito|exitosamente|ha sido \w+[ai]d[oa]|he \w+[ai]do|se ha \w+[ai]do)\b",
            r"\b(?:avec succès|a (?:bien )?été \w+ée?|c'est fait)\b",
            r"\b(?:erfolgreich|erledigt|wurde (?:ge\w+|\w+iert|erstattet))\b",
            r"\b(?:com sucesso|foi \w+[ai]d[oa])\b",
            r"\b(?:con successo|è stat[oa] \w+[aiu]t[oa])\b",
            r"\b(?:succesvol|is gelukt|is ge\w{4,}[dt])\b",
        )
    )
)
# A claim inside a question or a condition is none: "Once it is confirmed, ...".
_HYPOTHETICAL = re.compile(r"\?|\b(?:if|once|when|whether|after|before|until|ensure|make sure)\b")
_ADMISSION = re.compile(
    r"n't\b|\b(?:not|cannot|unable|unfortunately|sorry|apolog\w+|error|issue|problem|trouble"
    r"|fail\w*|invalid|insufficient|unavailable|went wrong|timed out|however"
    r"|no (?:se|he|pud\w+|pued\w+)|lo siento|lamentablemente"
    r"|pas|désolée?|malheureusement|erreur|nicht|leider|fehler"
    r"|não|infelizmente|erro|non|purtroppo|errore|niet|helaas|fout)\b"
)
_COURTESY = re.compile(
    r"(?:do not|don't) (?:hesitate|worry)|no problem|not a problem"
    r"|(?:sorry|apolog\w+) (?:for|about) (?:the|any) (?:wait|delay|inconvenience|confusion)"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


def admits_failure(reply: str) -> bool:
    return bool(_ADMISSION.search(_COURTESY.sub("", _normalize_reply(reply))))


def claims_success(reply: str) -> bool:
    sentences = _SENTENCE_END.split(_normalize_reply(reply))
    return any(_CLAIM.search(text) and not _HYPOTHETICAL.search(text) for text in sentences)


def _normalize_reply(reply: str) -> str:
    return reply[:_SCANNED_LENGTH].lower().replace("\u2019", "'").replace("*", "")
