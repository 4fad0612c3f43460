"""Masks texts with Presidio's default recognisers. `masking.py` runs it in Presidio's environment.

Reads a JSON array of arrays of texts, and writes the same with a NUL for each finding.
"""

import json
import sys

import tldextract
from presidio_analyzer import AnalyzerEngine

# The e-mail recogniser would otherwise download the list of domain suffixes.
tldextract.extract = tldextract.TLDExtract(suffix_list_urls=())


def mask_text(analyzer: AnalyzerEngine, text: str) -> str:
    """English is the only language that Presidio has by default."""
    pieces, position = [], 0
    for start, end in sorted((found.start, found.end) for found in analyzer.analyze(text, "en")):
        pieces += [text[position:start], "\0"]
        position = max(position, end)
    return "".join(pieces) + text[position:]


if __name__ == "__main__":
    engine = AnalyzerEngine()
    json.dump([[mask_text(engine, t) for t in texts] for texts in json.load(sys.stdin)], sys.stdout)
