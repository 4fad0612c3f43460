"""What the commands that read and write files share."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from turnwatch_core.errors import InputError

if TYPE_CHECKING:
    from turnwatch_core.dialogs import Dialog

LayoutOption = Annotated[
    list[str] | None,
    typer.Option(
        "--layout",
        metavar="KEY=VALUE",
        show_default=False,
        help="How to read an unusual export; repeat as needed. A column (text=Body), a speaker "
        "(user=Kunde), dates=day-first, timezone=Europe/Berlin, encoding=cp1252 or sheet=NAME.",
    ),
]
ChannelOption = Annotated[
    Literal["chat", "ivr"] | None,
    typer.Option(help="Read every dialog as a chat or a call.", show_default="from the file"),
]
LabelsOption = Annotated[
    Path | None,
    typer.Option(
        "--labels",
        help="A survey: a table of dialog ids, with ratings or outcomes. "
        "Describe an unusual one as in --layout labels.csat=Stars.",
    ),
]
SURVEY_LAYOUT_PREFIX = "labels."


def check_output(path: Path, *endings: str, source: Path | None = None) -> None:
    """Before the work is done, and before a mistyped name can replace the dialogs."""
    if source and path.resolve() == source.resolve():
        raise InputError(f"that would overwrite the dialogs in {source}")
    if not path.name.lower().endswith(endings):
        raise InputError(f"cannot write {path}: its name must end in {' or '.join(endings)}")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no directory {path.parent}")


def read_dialog_files(
    paths: Iterable[Path],
    layout: list[str] | None,
    channel: ChannelOption = None,
    *,
    is_reported: bool = True,
) -> Iterator["Dialog"]:
    """The files' dialogs, one at a time, with a progress bar if stderr is a terminal.

    After each file, stderr says which of its columns were read and which were ignored.
    """
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    from turnwatch_core.files import FileReport, Layout, read_dialogs

    parsed = Layout.parse(one for one in layout or [] if not one.startswith(SURVEY_LAYOUT_PREFIX))
    parsed.channel = channel
    console = Console(stderr=True)
    hidden = not console.is_terminal
    with Progress(console=console, transient=True, redirect_stdout=False, disable=hidden) as bars:
        bar = bars.add_task("", total=1)
        for path in paths:
            bars.reset(bar, description=escape(path.name))
            report = FileReport()
            yield from read_dialogs(
                path, parsed, lambda share: bars.update(bar, completed=share), report
            )
            if is_reported:
                summary = f"{path.name}: {' '.join(report.format_lines())}"
                console.print(
                    summary, style="dim", markup=False, emoji=False, highlight=False, soft_wrap=True
                )
