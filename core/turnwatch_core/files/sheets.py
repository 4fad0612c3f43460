"""CSV files and workbooks as numbered rows of text."""

import csv
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, time
from functools import partial
from typing import BinaryIO, TextIO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from turnwatch_core.errors import InputError
from turnwatch_core.files.header import Header, Row, build_missing_header_error, find_header
from turnwatch_core.files.layout import Layout

_DELIMITERS = ",;\t|"
_MAX_LINE_LENGTH = 2**20


Table = tuple[Callable[[], Iterator[Row]], Header]  # each call reads the rows from the top


def find_csv_table(text: TextIO, layout: Layout, required: Sequence[str] | None) -> Table:
    """The delimiter is the one under which a header appears."""
    for delimiter in _DELIMITERS:
        if header := find_header(_read_csv_rows(text, delimiter, strict=False), layout, required):
            return partial(_read_csv_rows, text, delimiter), header
    raise build_missing_header_error(
        [_read_csv_rows(text, delimiter, strict=False) for delimiter in _DELIMITERS],
        layout,
        required,
    )


def find_workbook_table(file: BinaryIO, layout: Layout, required: Sequence[str] | None) -> Table:
    try:
        workbook = CalamineWorkbook.from_filelike(file)
        names = workbook.sheet_names
        if layout.sheet and layout.sheet not in names:
            raise InputError(f"no sheet is named {layout.sheet!r}; there are {', '.join(names)}")
        sheets = {
            name: partial(
                _read_sheet_rows, workbook.get_sheet_by_name(name, load_merged_cells=False)
            )
            for name in ([layout.sheet] if layout.sheet else names)
        }
    except CalamineError as error:
        raise InputError(f"not a workbook that can be read: {error}") from None
    tables: dict[str, Table] = {
        name: (rows, header)
        for name, rows in sheets.items()
        if (header := find_header(rows(), layout, required))
    }
    if not tables:
        raise build_missing_header_error([rows() for rows in sheets.values()], layout, required)
    if len(tables) > 1:
        raise InputError(
            f"sheets {', '.join(tables)} all hold turns; pick one with --layout sheet="
        )
    [table] = tables.values()
    return table


def _read_csv_rows(text: TextIO, delimiter: str, strict: bool = True) -> Iterator[Row]:
    text.seek(0)
    reader = csv.reader(
        _read_lines(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"row {line}: {error}; is a quotation mark unpaired?") from None


def _read_lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(_MAX_LINE_LENGTH):
        if len(line) == _MAX_LINE_LENGTH:
            raise InputError(f"a line is over {_MAX_LINE_LENGTH >> 20} MB long")
        yield line


def _read_sheet_rows(sheet: CalamineSheet) -> Iterator[Row]:
    if sheet.start is not None:
        for number, cells in enumerate(sheet.iter_rows(), 1):
            yield number, [cell if isinstance(cell, str) else _format_cell(cell) for cell in cells]


def _format_cell(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    if isinstance(cell, float) and abs(cell) >= 1e15:  # past the digits that a spreadsheet keeps
        return f"{cell:.14E}"
    return cell.isoformat() if isinstance(cell, datetime | time) else str(cell)
