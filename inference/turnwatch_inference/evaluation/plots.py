"""Plots of risk over dialogs whose outcome is known."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from turnwatch_inference.evaluation import metrics, rule
from turnwatch_inference.evaluation.report import Report
from turnwatch_inference.evaluation.scored import ScoredDialog

BLUE, ORANGE, RED, GREEN, GREY = "#2563eb", "#d97706", "#dc2626", "#0d9488", "#94a3b8"
_MAX_PLOTTED_TURNS = 30


def build_plots(report: Report, scored: Sequence[ScoredDialog]) -> list[Figure]:
    """The plots that these labels allow."""
    failing = [entry for entry in scored if entry.dialog.failed]
    good = [entry for entry in scored if entry.dialog.failed is False]
    figures = []
    if failing and good:
        figures.append(_plot_trade_off(report, failing, good))
    if failing:
        figures.append(_plot_lead_time(report.threshold, failing))
    if failing or good:
        figures += [
            _plot_risk_by_turn(report.threshold, failing, good),
            _plot_calibration(failing + good),
        ]
    return figures


def style_axes(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontweight="bold", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)
    axes.grid(color="#e8ecf1")


def _create_figure(title: str, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.4, 3.7), layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    style_axes(axes, title)
    return figure, axes


def _plot_trade_off(
    report: Report, failing: list[ScoredDialog], good: list[ScoredDialog]
) -> Figure:
    figure, axes = _create_figure(
        "What each threshold buys", "false alarms per 1,000 good dialogs", "failing dialogs caught"
    )
    failing_peaks, good_peaks = (
        np.sort([max(entry.risks) for entry in group]) for group in (failing, good)
    )
    thresholds = np.quantile(
        np.r_[failing_peaks, good_peaks], np.linspace(0, 1, 400), method="lower"
    )
    caught, flagged = (
        np.r_[1 - peaks.searchsorted(thresholds) / len(peaks), 0]
        for peaks in (failing_peaks, good_peaks)
    )
    axes.plot([0, 1000], [0, 1], ":", color=GREY, label="chance")
    axes.plot(1000 * flagged, caught, color=BLUE, label="model")
    points = (("model", "model at its threshold", "o", BLUE), ("rule", "rule", "D", ORANGE))
    for name, label, marker, color in points:
        figures = report.alarms[name].figures
        x, y = 1000 * figures.false_alarms / figures.good, figures.caught / figures.failing
        axes.plot(x, y, marker, color=color, label=label, markersize=8)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, loc="lower right")
    return figure


def _plot_lead_time(threshold: float, failing: list[ScoredDialog]) -> Figure:
    figure, axes = _create_figure(
        "How early alarms come", "turns of warning, at least", "failing dialogs caught"
    )
    lengths = np.array([len(entry.predictions) for entry in failing])
    turns = np.arange(min(lengths.max(), _MAX_PLOTTED_TURNS) + 1)
    by_model = [entry.find_alarm(threshold) for entry in failing]
    by_rule = [rule.rule_alarm(entry.dialog.turns) for entry in failing]
    for label, alarms, color in (("model", by_model, BLUE), ("rule", by_rule, ORANGE)):
        lead_times = lengths - 1 - np.array(alarms, float)  # no alarm is NaN, and reaches no count
        axes.plot(turns, (lead_times >= turns[:, None]).mean(axis=1), color=color, label=label)
    axes.set_ylim(-0.02, 1.02)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    return figure


def _plot_risk_by_turn(
    threshold: float, failing: list[ScoredDialog], good: list[ScoredDialog]
) -> Figure:
    figure, axes = _create_figure("Risk as dialogs go on", "turn", "risk: median and middle half")
    for label, group, color in (("failing", failing, RED), ("good", good, GREEN)):
        if rows := [entry.risks for entry in group]:
            turns = range(min(max(map(len, rows)), _MAX_PLOTTED_TURNS))
            columns = [[row[turn] for row in rows if turn < len(row)] for turn in turns]
            low, middle, high = np.array(
                [np.percentile(column, [25, 50, 75]) for column in columns]
            ).T
            axes.fill_between(turns, low, high, color=color, alpha=0.15, linewidth=0)
            axes.plot(turns, middle, ".-", color=color, label=label)
    axes.axhline(threshold, linestyle=":", color=GREY, label="threshold")
    axes.set_ylim(-0.02, 1.02)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure


def _plot_calibration(scored: list[ScoredDialog]) -> Figure:
    figure, axes = _create_figure(
        "Whether risk means what it says", "risk (larger dots hold more turns)", "share that failed"
    )
    bins = metrics.compute_calibration_bins(
        np.concatenate([entry.risk_targets for entry in scored]),
        np.concatenate([entry.risks for entry in scored]),
    )
    predicted, observed, counts = np.array(bins).T
    axes.plot([0, 1], [0, 1], ":", color=GREY, label="perfect calibration")
    axes.plot(predicted, observed, color=BLUE, linewidth=1)
    axes.scatter(predicted, observed, 12 + 200 * counts / counts.max(), color=BLUE)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    return figure
