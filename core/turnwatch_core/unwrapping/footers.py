"""Removing what mail software appends: "Sent from my iPhone" and legal disclaimers."""

from turnwatch_core.unwrapping import phrases

_MIN_LEGAL_TERMS = 2
_MIN_WRAPPED_LINE_LENGTH = 30
_SENTENCE_ENDS = tuple(".!?。।")


def remove_footers(lines: list[str]) -> list[str]:
    normalized = [phrases.normalize_line(line) for line in lines]
    kept = lines[:1]
    start = 1
    while start < len(lines):
        if phrases.DISCLAIMER_START.match(normalized[start]):
            end = _find_disclaimer_end(normalized, start)
            legal_terms = set(phrases.LEGAL_TERM.findall(" ".join(normalized[start:end])))
            is_footer = len(legal_terms) >= _MIN_LEGAL_TERMS
            end = max(end, start + 1)
        else:
            end = start + 1
            is_footer = bool(phrases.CLIENT_FOOTER.fullmatch(normalized[start]))
        if not is_footer:
            kept += lines[start:end]
        start = end
    return kept


def strip_inline_disclaimer(line: str) -> str:
    """For a line of a signature, where one legal term is enough evidence."""
    match = phrases.DISCLAIMER_START.search(line)
    if match is None:
        return line
    disclaimer = line[match.start() :].lower()
    is_legal = phrases.LEGAL_TERM.search(disclaimer) and not phrases.FIRST_PERSON.search(disclaimer)
    return line[: match.start()] if is_legal else line


def _find_disclaimer_end(lines: list[str], start: int) -> int:
    """A disclaimer continues through legal terms and wrapped sentences, never the first person."""
    is_wrapped = False
    for index in range(start, len(lines)):
        line = lines[index]
        if "?" in line or phrases.FIRST_PERSON.search(line):
            return index
        is_legal = phrases.DISCLAIMER_START.match(line) or phrases.LEGAL_TERM.search(line)
        if line and not (is_legal or is_wrapped):
            return index
        is_wrapped = len(line) >= _MIN_WRAPPED_LINE_LENGTH and not line.endswith(_SENTENCE_ENDS)
    return len(lines)
