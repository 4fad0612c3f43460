"""Which role each of a table's speakers has. Some words depend on who else takes part."""

from turnwatch_core.files.layout import Layout
from turnwatch_core.files.report import FileReport
from turnwatch_core.files.vocabulary import WORDS

_DESCRIPTIONS = {
    "user": "the customer",
    "bot": "the bot",
    "agent": "a human agent",
    "skip": "no turn",
}


def resolve_speakers(words: set[str], layout: Layout, report: FileReport) -> dict[str, str]:
    """A role, or "skip", for each of the normalised `words` that can be decided."""
    known = WORDS["role"] | layout.speakers
    roles = {known.get(word) for word in words}
    inferred = {}
    if "agentbot" in words or ({"contact", "user"} <= words and "admin" not in words):  # Chatwoot
        inferred = {"user": "agent", "": "skip"}
    inferred["human"] = "agent" if "user" in roles else "user"
    if "bot" in roles:
        inferred["system"] = "skip"
    elif "system" in words - layout.speakers.keys():
        if "agent" not in roles:  # beside an agent, it could be either the bot or a notice
            inferred["system"] = "bot"
    else:
        inferred["agent"] = "bot"  # as Retell and other AI platforms call it
    for word, role in inferred.items():
        if word and word in words - layout.speakers.keys():
            report.notes.append(
                f"The speaker {word!r} is read as {_DESCRIPTIONS[role]}. If that is wrong, use "
                f"--layout {'agent' if role == 'bot' else 'bot'}={word}."
            )
    return known | inferred | layout.speakers
