"""Finding a table's header, and which column holds which field."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from turnwatch_core.errors import InputError
from turnwatch_core.files.cells import quote_cell
from turnwatch_core.files.layout import Layout
from turnwatch_core.files.vocabulary import HEADINGS, LOOSE_HEADINGS, normalise_word

Row = tuple[int, list[str]]

_SEARCHED_ROWS = 50
_INSTEAD_OF_TEXT = {"intent", "activity"}  # some IVRs log nothing else
_EXCHANGE_FIELDS = {"user_text", "bot_text"}
_PREFERRED_HEADINGS = ("sendertype", "authortype", "conversationid")  # to a name, or a contact's id
_CHAT_LOG_LINE = re.compile(
    r"\W{0,2}\d{1,4}[./-]\d\d?[./-]\d{2,4},? ?\d\d?:\d\d[^,;\]-]{0,12}(?:\]| -) [^:]{1,60}: "
)


class Header(NamedTuple):
    line: int
    cells: list[str]
    columns: dict[str, int]
    loose_fields: set[str]  # whose heading may mean something else

    @property
    def is_prompt_first(self) -> bool:
        """An IVR's row has its prompt, and then the caller's answer."""
        index = self.columns.get("bot_text")
        return index is not None and normalise_word(self.cells[index]) == "prompt"


def find_header(
    rows: Iterator[Row], layout: Layout, required: Sequence[str] | None = None
) -> Header | None:
    """The first row that names the `required` fields, by default those that turns need.

    Titles and notes may stand above it.
    """
    for line, cells in islice(rows, _SEARCHED_ROWS):
        candidates, loose_fields = _find_candidates(cells, layout)
        if not _find_missing_fields(candidates, layout, required):
            columns = {
                field: _choose_column(field, cells, indices)
                for field, indices in candidates.items()
            }
            return Header(line, cells, columns, loose_fields & columns.keys())
    return None


def build_missing_header_error(
    row_sources: Iterable[Iterator[Row]], layout: Layout, required: Sequence[str] | None = None
) -> InputError:
    """Says what the row that is most like a header lacks."""
    rows = [
        cells for rows in row_sources for _, cells in islice(rows, _SEARCHED_ROWS) if any(cells)
    ]
    if not rows:
        return InputError("the file is empty")
    if rows[0][0].startswith(("{", "[{")):
        return InputError("this is JSON, not a table: give it a name that ends in .jsonl")
    if any(_CHAT_LOG_LINE.match(",".join(cells)) for cells in rows):
        return InputError(
            "a plain-text chat log, such as WhatsApp's, is not supported: it does not say who the "
            "customer is. Convert it to a table with the columns dialog_id, role and text"
        )
    best = max(rows, key=lambda cells: (len(_find_candidates(cells, layout)[0]), len(cells)))
    missing = _find_missing_fields(_find_candidates(best, layout)[0], layout, required)
    return InputError(
        f"no column for {' or '.join(missing)} among {', '.join(map(quote_cell, best[:30]))}. "
        f"Name it with --layout {missing[0]}=HEADING"
    )


def _find_candidates(cells: list[str], layout: Layout) -> tuple[dict[str, list[int]], set[str]]:
    """The columns that could hold each field, and the fields that have only a loose heading."""
    configured = {
        normalise_word(heading): field for field, heading in layout.columns.items() if heading
    }
    headings = [normalise_word(cell) for cell in cells]
    candidates = defaultdict(list)
    for index, heading in enumerate(headings):
        if heading in configured:
            candidates[configured[heading]].append(index)
        elif heading in HEADINGS and HEADINGS[heading] not in layout.columns:
            candidates[HEADINGS[heading]].append(index)
    has_turn_rows = {"role", "text"} <= candidates.keys() and "user_text" not in layout.columns
    loose_fields = set()
    for field, words in LOOSE_HEADINGS.items():
        taken = candidates.get("user_text", ())
        found = [
            headings.index(word) for word in words if word in headings and word not in configured
        ]
        found = [index for index in found if field != "bot_text" or index not in taken]
        if found and field not in candidates and field not in layout.columns:
            candidates[field] = found[:1]
            loose_fields.add(field)
    is_exchange = not has_turn_rows and candidates.keys() >= _EXCHANGE_FIELDS
    for field in ("role", "text") if is_exchange else (*_EXCHANGE_FIELDS, "bot_timestamp"):
        candidates.pop(field, None)
    return candidates, loose_fields


def _find_missing_fields(
    candidates: dict[str, list[int]], layout: Layout, required: Sequence[str] | None
) -> list[str]:
    if required is None:
        required = ["dialog_id"] if candidates.keys() >= _EXCHANGE_FIELDS else ["dialog_id", "role"]
        needs_text = "text" not in layout.columns and not candidates.keys() >= _INSTEAD_OF_TEXT
        if "role" in required and needs_text:
            required.append("text")
    configured = [field for field, heading in layout.columns.items() if heading]
    return [field for field in dict.fromkeys([*required, *configured]) if field not in candidates]


def _choose_column(field: str, cells: list[str], indices: list[int]) -> int:
    for preferred in (normalise_word(field), *_PREFERRED_HEADINGS):
        indices = [i for i in indices if normalise_word(cells[i]) == preferred] or indices
    if len(indices) > 1:
        headings = " and ".join(repr(cells[index]) for index in indices)
        raise InputError(f"columns {headings} could each be {field}; pick with --layout {field}=")
    return indices[0]
