"""A file whose text or customers were not found would score as a table of low risks."""

from collections.abc import Iterable, Iterator

from turnwatch_core.dialogs import Dialog
from turnwatch_core.errors import InputError
from turnwatch_core.events import Turn
from turnwatch_core.files.layout import Layout
from turnwatch_core.files.report import FileReport

_MAX_WITHHELD_DIALOGS = 1000


def require_content(
    dialogs: Iterable[Dialog], layout: Layout, report: FileReport
) -> Iterator[Dialog]:
    """The dialogs, of which the first are withheld until a customer's turn and text are seen."""
    has_turns = has_customer = False
    has_text = layout.columns.get("text") == ""
    withheld: list[Dialog] = []
    for dialog in dialogs:
        has_turns = True
        has_customer = has_customer or any(turn.role == "user" for turn in dialog.turns)
        has_text = has_text or any(_has_content(turn, report) for turn in dialog.turns)
        withheld.append(dialog)
        if (has_customer and has_text) or len(withheld) > _MAX_WITHHELD_DIALOGS:
            yield from withheld
            withheld.clear()
    if not has_turns:
        problem = "it holds no dialogs."
    elif not has_text:
        problem = "no turn has any text. Name its field with --layout text=NAME."
    elif not has_customer:
        problem = "no turn is the customer's. Name the customer with --layout user=SPEAKER."
    else:
        return
    has_details = report.columns or report.format_name
    raise InputError(" ".join([problem, *(report.format_lines() if has_details else ())]))


def _has_content(turn: Turn, report: FileReport) -> bool:
    """Some IVRs log no words. A status is enough only if no column could have held them."""
    if turn.text or turn.intent or turn.activity:
        return True
    return turn.status is not None and {"", "text"}.isdisjoint(report.columns.values())
