"""The entry point for every kind of file."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

from turnwatch_core.dialogs import Dialog
from turnwatch_core.errors import InputError
from turnwatch_core.files.checks import require_content
from turnwatch_core.files.header import Header, Row
from turnwatch_core.files.json_lines import is_native, read_native
from turnwatch_core.files.json_records import read_records
from turnwatch_core.files.json_tables import read_json_table
from turnwatch_core.files.layout import Layout
from turnwatch_core.files.platforms import detect_platform, read_platform_file
from turnwatch_core.files.report import FileReport
from turnwatch_core.files.rows import read_body_rows, read_rows
from turnwatch_core.files.sheets import Table, find_csv_table, find_workbook_table

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_TABLES = {".csv", ".tsv", ".txt", *_WORKBOOKS}
_SAMPLE_RECORDS = 20


def read_dialogs(
    path: Path,
    layout: Layout | None = None,
    progress: Callable[[float], None] | None = None,
    report: FileReport | None = None,
) -> Iterator[Dialog]:
    """The file's dialogs, masked as live traffic is.

    `progress` gets the fraction read, 0 to 1. `report` is complete once the last dialog is read.
    """
    layout, report = layout or Layout(), report or FileReport()
    with _open_file(path, layout) as (file, get_fraction_read):
        if _get_suffix(path) in _TABLES:
            dialogs = read_rows(*_find_table(path, file, layout, None), layout, report)
        else:
            dialogs = _read_json(file, layout, report)
        for dialog in require_content(dialogs, layout, report):
            if layout.channel:
                for turn in dialog.turns:
                    turn.channel = layout.channel
            if progress:
                progress(get_fraction_read())
            yield dialog


@contextmanager
def open_table(
    path: Path, layout: Layout, required: Sequence[str]
) -> Iterator[tuple[Header, Iterator[Row]]]:
    """The header that names the `required` fields, and its rows. Errors within name the file."""
    with _open_file(path, layout) as (file, _):
        rows, header = _find_table(path, file, layout, required)
        yield header, read_body_rows(rows(), header)


@contextmanager
def _open_file(path: Path, layout: Layout) -> Iterator[tuple[TextIO, Callable[[], float]]]:
    """The decompressed file. It is read twice, so what comes through a pipe is held in memory."""
    try:
        with io.BytesIO(path.read_bytes()) if path.is_fifo() else path.open("rb") as raw_file:
            size = raw_file.seek(0, io.SEEK_END)
            raw_file.seek(0)
            is_gzip = path.name.lower().endswith(".gz")
            file = gzip.GzipFile(fileobj=raw_file) if is_gzip else raw_file
            encoding = layout.encoding or "utf-8-sig"
            with io.TextIOWrapper(file, encoding, newline="") as text:
                yield text, lambda: raw_file.tell() / size
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not {layout.encoding or 'UTF-8'} text. Save it as UTF-8, or name its "
            "encoding, as in --layout encoding=cp1252 or --layout encoding=utf-16"
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _get_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _find_table(path: Path, file: TextIO, layout: Layout, required: Sequence[str] | None) -> Table:
    if _get_suffix(path) in _WORKBOOKS:
        return find_workbook_table(file.buffer, layout, required)
    return find_csv_table(file, layout, required)


def _read_json(text: TextIO, layout: Layout, report: FileReport) -> Iterator[Dialog]:
    if not (sample := list(islice(read_records(text), _SAMPLE_RECORDS))):
        return iter(())
    if is_native(sample, layout):
        return read_native(text, layout, report)
    if platform := detect_platform(sample):
        report.format_name = platform.format_name
        return read_platform_file(text, platform)
    return read_json_table(text, layout, report)
