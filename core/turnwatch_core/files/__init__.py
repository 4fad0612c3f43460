"""Reading recorded dialogs: dialog and event files, platforms' JSON, and CSV or Excel exports."""

from turnwatch_core.files.json_lines import parse_dialog
from turnwatch_core.files.layout import Layout
from turnwatch_core.files.reading import read_dialogs
from turnwatch_core.files.report import FileReport

__all__ = ["FileReport", "Layout", "parse_dialog", "read_dialogs"]
