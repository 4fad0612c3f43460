"""The report as one HTML file, with no script and nothing to fetch."""

import base64
import io
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from turnwatch_inference.evaluation.plots import build_plots
from turnwatch_inference.evaluation.report import Report
from turnwatch_inference.evaluation.scored import ScoredDialog
from turnwatch_inference.evaluation.tables import build_tables, format_summary

_TEMPLATES = Environment(
    loader=PackageLoader("turnwatch_inference", "evaluation"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render_page(report: Report, scored: Sequence[ScoredDialog], file_name: str) -> str:
    figures = build_plots(report, scored)
    return _TEMPLATES.get_template("page.html.jinja").render(
        title=f"Turnwatch evaluation: {file_name}",
        summary=format_summary(report),
        notes=report.notes,
        tables=build_tables(report),
        images={figure.axes[0].get_title("left"): _encode_data_url(figure) for figure in figures},
    )


def _encode_data_url(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg")
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
