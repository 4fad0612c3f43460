"""Tables of labels alone: a dialog id and its ratings in each row, with no turns."""

from collections.abc import Iterable
from pathlib import Path

from turnwatch_core.errors import InputError
from turnwatch_core.events import Labels, validate
from turnwatch_core.files.cells import build_cell_reader
from turnwatch_core.files.header import Header, Row
from turnwatch_core.files.layout import Layout
from turnwatch_core.files.reading import open_table
from turnwatch_core.files.vocabulary import normalise_word

_LABEL_FIELDS = ("outcome", "satisfaction", "csat", "nps", "category", "verdict")
_RATING_HEADINGS = ("rating", "stars", "score", "starrating", "csatscore", "overallrating")


def read_survey(path: Path, layout: Layout | None = None) -> dict[str, Labels]:
    """Labels by dialog id. A later row overrides an earlier one; an unanswered one is left out."""
    layout = layout or Layout()
    with open_table(path, layout, required=["dialog_id"]) as (header, rows):
        if labels := _parse_rows(_select_columns(header), rows):
            return labels
        raise InputError("no row has a label")


def _select_columns(header: Header) -> dict[str, int]:
    fields = [field for field in _LABEL_FIELDS if field not in header.loose_fields]
    columns = {field: header.columns[field] for field in fields if field in header.columns}
    ratings = [
        index for index, cell in enumerate(header.cells) if normalise_word(cell) in _RATING_HEADINGS
    ]
    if len(ratings) == 1 and ratings[0] not in header.columns.values():
        columns.setdefault("csat", ratings[0])
    if not columns:
        raise InputError(
            f"no column for {', '.join(_LABEL_FIELDS)}. Name one, as in csat=HEADING for ratings "
            "from 1 to 5, or nps=HEADING for 0 to 10"
        )
    return columns | {"dialog_id": header.columns["dialog_id"]}


def _parse_rows(columns: dict[str, int], rows: Iterable[Row]) -> dict[str, Labels]:
    readers = [(field, index, build_cell_reader(field, {})) for field, index in columns.items()]
    survey: dict[str, Labels] = {}
    for line, cells in rows:
        try:
            values = {
                field: read(cell) for field, at, read in readers if (cell := cells[at].strip())
            }
            fields = {field: value for field, value in values.items() if value is not None}
            labels = validate({"satisfaction": fields.get("csat")} | fields, Labels)
            if labels != Labels():
                if "dialog_id" not in fields:
                    raise InputError("the dialog id is empty")
                dialog_id = str(fields["dialog_id"])
                survey[dialog_id] = survey.get(dialog_id, Labels()).merge_newer(labels)
        except InputError as error:
            raise InputError(f"row {line}: {error}") from None
    return survey
