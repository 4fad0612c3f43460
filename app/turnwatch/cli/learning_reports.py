"""What the commands print and draw."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from turnwatch.services.learning.backtest import Backtest
from turnwatch.services.learning.impact import Impact
from turnwatch.services.learning.registry import Overview
from turnwatch.services.learning.volumes import MIN_DIALOGS, VolumeChange
from turnwatch_core.errors import InputError
from turnwatch_core.records import LearnerReport, ThresholdMapping
from turnwatch_inference.censoring import Evidence

if TYPE_CHECKING:
    from turnwatch_inference.training.challenge import ModelComparison

_USES: dict[Evidence, str] = {
    "observed": "used as labelled: the bot served them alone",
    "intervened": "used up to the takeover: a human was called or stepped in",
    "judged": "used up to the handoff, with a supervisor's verdict",
    "imputed": "used up to the handoff, with an estimate of the outcome that it hid",
    "unlabelled": "left out: they have no outcome or satisfaction",
}

_console = Console(highlight=False, markup=False, emoji=False)


def print_backtest(result: Backtest, budget: float | None, cost_ratio: float | None) -> None:
    names = ["Threshold", "Handoffs", "Share", "Failures caught", "False alarms"]
    names += ["Turns of warning", "Agent hours per 1,000", "Agents in peak hour"]
    columns = (Column(name, justify="right", no_wrap=" " not in name) for name in names)
    table = Table(*columns, box=None)
    for trial in result.trials:
        alarms = trial.alarms
        table.add_row(
            f"{trial.threshold:g}",
            f"{trial.handoffs:,}",
            f"{trial.handoff_share:.1%}",
            _format_number(alarms.caught_share, ".0%"),
            f"{alarms.false_alarms:,}" if alarms.good else "-",
            _format_number(alarms.median_warning, "g"),
            f"{trial.agent_hours_per_1000:.1f}",
            _format_number(trial.agents_in_busiest_hour, ".1f"),
        )
    _console.print(table)
    labelled = result.trials[0].alarms
    print(
        f"\n{result.dialogs:,} dialogs, of which {labelled.failing:,} are labelled as failing and "
        f"{labelled.good:,} as good. By default {result.model_version} hands off at "
        f"{result.model_threshold:g}."
    )
    if budget is not None and result.within_budget is None:
        print(f"None of these thresholds keeps handoffs within {budget:.1%} of dialogs.")
    elif budget is not None:
        print(f"Within {budget:.1%} of dialogs: risk_threshold = {result.within_budget:g}")
    if cost_ratio is not None:
        print(f"If a miss costs {cost_ratio:g} false alarms: risk_threshold = {result.cheapest:g}")
    _print_mappings(result.mappings)


def plot_backtest(result: Backtest, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    from turnwatch_inference.evaluation.plots import BLUE, GREEN, GREY, RED

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.add_subplot(title="What each threshold would have done", xlabel="risk threshold")
    trials, labelled = result.trials, result.trials[0].alarms
    lines = [("dialogs handed off", BLUE, [trial.handoff_share for trial in trials])]
    if labelled.failing:
        lines.append(
            ("failures caught", GREEN, [trial.alarms.caught / labelled.failing for trial in trials])
        )
    if labelled.good:
        shares = [trial.alarms.false_alarms / labelled.good for trial in trials]
        lines.append(("good dialogs handed off", RED, shares))
    for label, color, shares in lines:
        axes.plot([trial.threshold for trial in trials], shares, ".-", color=color, label=label)
    chosen = ("within budget", ":", result.within_budget), ("cheapest", "--", result.cheapest)
    for label, style, threshold in chosen:
        if threshold is not None:
            axes.axvline(threshold, linestyle=style, color=GREY, label=label)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    try:
        figure.savefig(path, dpi=150)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot write {path}: {error}") from None


def print_models(overview: Overview) -> None:
    table = Table(Column("Version", no_wrap=True), "Serving", "Origin", box=None)
    origins = {overview.configured: "configured"} | {
        entry.version: f"{entry.stored_by}, "
        f"{datetime.fromtimestamp(entry.stored_at, UTC):%F %R} UTC"
        for entry in overview.models
    }
    for version, origin in origins.items():
        table.add_row(version, "yes" * (version == overview.serving), origin)
    _console.print(table)
    if overview.latest_scored_by not in (None, overview.serving):
        print(f"\nThe latest turn was scored by {overview.latest_scored_by}.")
    _print_mappings(overview.thresholds)
    _print_learners(overview.learners)


def _print_learners(reports: list[LearnerReport]) -> None:
    table = Table("Bot", "Labelled dialogs", "Log loss", "Model's", "Learner in charge", box=None)
    for report in sorted(reports, key=lambda report: -report.dialogs):
        losses = f"{report.learner_loss:.3f}", f"{report.frozen_loss:.3f}"
        state = f"no: {report.obstacle}" if report.obstacle else "yes"
        table.add_row(Text(report.bot_id or "-"), f"{report.dialogs:,}", *losses, state)
    if reports:
        _console.print("", table)


def print_evidence(counts: Counter[Evidence], live_count: int) -> None:
    print(f"Of {counts.total() + live_count:,} stored dialogs:")
    rows = [(counts[kind], use) for kind, use in _USES.items()]
    for count, use in [*rows, (live_count, "left out: live mode, with --no-include-live")]:
        if count:
            print(f"{count:9,} {use}")


def print_comparison(comparison: "ModelComparison") -> None:
    print(f"On {comparison.dialogs:,} recent dialogs that the challenger has not seen:")
    for role, result in ("serving", comparison.serving), ("challenger", comparison.challenger):
        print(f"  {role:10} {result.version}  log loss {result.log_loss:.3f}  AUC {result.auc:.3f}")
    print("  gain in log loss, 95% interval: {:.3f} to {:.3f}".format(*comparison.gain))


def print_volumes(changes: list[VolumeChange]) -> None:
    if not changes:
        print(
            f"Under {MIN_DIALOGS} dialogs are stored, so the change in handoffs is unknown, "
            "and each risk_threshold is read on the new model's scale."
        )
    for change in changes:
        setting = "each model's own threshold"
        if change.configured is not None:
            setting = f"risk_threshold = {change.configured:g}"
        print(f"With {setting}, of {change.dialogs:,} recent dialogs:")
        rows = [("now", change.serving), ("after the promotion", change.candidate)]
        if change.unadjusted != change.candidate:
            rows.append(("with --no-keep-budget", change.unadjusted))
        for when, volume in rows:
            print(f"  {when:22} {volume.share:6.1%} reach a risk of {volume.threshold:.3g}")


def print_impacts(impacts: list[Impact]) -> None:
    if not impacts:
        print("No dialog of that period was in the holdout: set learning.holdout, in live mode.")
    for impact in impacts:
        print(f"{impact.bot_id or '(no bot_id)'}: {impact.summary}")
        for name, arm in ("left with the bot", impact.holdout), ("under the policy", impact.live):
            print(
                f"  {name:18} {arm.flagged:,} flagged, {arm.transferred:,} handed off, "
                f"{arm.labelled:,} labelled, {arm.failed:,} failed"
            )


def _print_mappings(mappings: list[ThresholdMapping]) -> None:
    for mapping in mappings:
        print(
            f"To keep its budget, risk_threshold = {mapping.configured:g} acts as "
            f"{mapping.effective:.3g} on this model. Any other value acts as written."
        )


def _format_number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)
