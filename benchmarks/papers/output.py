"""Tables and plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from turnwatch_inference.evaluation.plots import BLUE, GREY, style_axes
from turnwatch_inference.evaluation.tables import format_number


def markdown(corner: str, rows: Mapping[str, Mapping[str, Any]]) -> str:
    """A table with a row for each name, and a column for each key that any row has."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = [[corner, *columns], ["---"] * (1 + len(columns))]
    for name, row in rows.items():
        cells = [row.get(column, "") for column in columns]
        lines.append(
            [
                name,
                *(
                    str(cell) if isinstance(cell, str | int) else format_number(cell)
                    for cell in cells
                ),
            ]
        )
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n"


def panels(titles: Sequence[str], share_y: bool = True) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(10, 3.7), dpi=100, layout="constrained")
    row = list(figure.subplots(1, len(titles), sharey=share_y, squeeze=False)[0])
    for axes, title in zip(row, titles, strict=True):
        style_axes(axes, title)
    return figure, row


def interval_plot(
    measures: Mapping[str, Mapping[str, Any]], titles: Sequence[str], path: Path
) -> None:
    """A panel for each metric, with each model's value and 95% interval."""
    figure, row = panels(titles)
    for axes, title in zip(row, titles, strict=True):
        for index, scores in enumerate(measures.values()):
            if title in scores:
                axes.hlines(index, *scores[title]["interval"], color=GREY, linewidth=2)
                axes.plot(scores[title]["value"], index, "o", color=BLUE)
    row[0].set_yticks(range(len(measures)), list(measures))
    row[0].invert_yaxis()
    figure.savefig(path)
