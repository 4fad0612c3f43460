"""A report as plain-text tables, for the terminal and the HTML page alike."""

from typing import NamedTuple

from turnwatch_inference.evaluation.alarms import AlarmEvaluation
from turnwatch_inference.evaluation.report import Mistake, Report

UNKNOWN = "n/a"
ALARM_NAMES = {"model": "Model", "rule": "Rule", "model_at_rule_rate": "Model at the rule's rate"}
_METRIC_NAMES = {
    "auc": "AUC of the peak",
    "auc_negative": "AUC, negative turns",
    "early_auc": "early AUC",
    "early_auc_not_solved": "early AUC, unsolved",
    "brier": "Brier score ↓",
    "calibration_error": "calibration error ↓",
    "accuracy": "accuracy",
    "f1": "F1",
    "macro_f1": "macro F1",
    "gt_1": "GT-I",
    "gt_2": "GT-II",
    "gt_3": "GT-III",
    "rmse": "RMSE ↓",
}


class Table(NamedTuple):
    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]


def format_summary(report: Report) -> str:
    return (
        f"Model {report.model_version} on {report.dialogs:,} dialogs ({report.turns:,} turns): "
        f"{report.flagged:,} reach its threshold of {report.threshold:.2f}."
    )


def build_tables(report: Report) -> list[Table]:
    candidates = [
        _build_alarm_table(report),
        _build_head_table(report),
        _build_mistake_table("Failing dialogs with the lowest risk", report.worst_misses),
        _build_mistake_table("Good dialogs with the highest risk", report.worst_false_alarms),
    ]
    return [table for table in candidates if table.rows]


def format_number(value: float | None, format_spec: str = ".3f") -> str:
    return UNKNOWN if value is None else format(value, format_spec)


def format_interval(interval: tuple[float, float] | None, format_spec: str = ".3f") -> str:
    return (
        UNKNOWN if interval is None else f"{interval[0]:{format_spec}}-{interval[1]:{format_spec}}"
    )


def _build_alarm_table(report: Report) -> Table:
    columns = [_build_alarm_column(alarms) for alarms in report.alarms.values()]
    labels = columns[0] if columns else {}
    return Table(
        "Alarms",
        "The rule fires on two fallbacks or a request for a human. In time means before the "
        "customer's last turn and before they ask for a human. The model at the rule's rate uses "
        "the lowest threshold that raises no more false alarms than the rule on this file.",
        ["", *(ALARM_NAMES[name] for name in report.alarms)],
        [[label, *(column[label] for column in columns)] for label in labels],
    )


def _build_alarm_column(alarms: AlarmEvaluation) -> dict[str, str]:
    figures = alarms.figures

    def format_caught(count: int) -> str:
        return f"{count / figures.failing:.0%} ({count:,})" if figures.failing else UNKNOWN

    return {
        f"Caught, of {figures.failing:,} failing": format_caught(figures.caught),
        "95% interval": format_interval(alarms.caught_interval, ".0%"),
        "Caught in time": format_caught(alarms.caught_in_time),
        "Turns of warning, median": format_number(figures.median_warning, "g"),
        f"False alarms, of {figures.good:,} good": f"{figures.false_alarms:,}",
        "Per 1,000 good dialogs": format_number(figures.false_alarms_per_1000, ".0f"),
        "Threshold": format_number(alarms.threshold),
    }


def _build_head_table(report: Report) -> Table:
    rows = []
    for name, head in report.heads.items():
        title = f"{name} ({head.dialogs:,})"
        for metric, result in head.metrics.items():
            baseline = (
                f"{format_number(result.baseline)} {result.baseline_name}"
                if result.baseline_name
                else ""
            )
            rows.append(
                [
                    title,
                    _METRIC_NAMES[metric],
                    format_number(result.value),
                    format_interval(result.interval),
                    baseline,
                ]
            )
            title = ""
    return Table(
        "Predictions",
        "↓ marks where lower is better. n counts dialogs, and intervals resample them.",
        ["Head (n)", "Metric", "Model", "95% interval", "Baseline"],
        rows,
    )


def _build_mistake_table(title: str, mistakes: list[Mistake]) -> Table:
    rows = [
        [
            mistake.dialog_id,
            format_number(mistake.peak_risk),
            str(mistake.turn),
            "; ".join(mistake.reasons),
        ]
        for mistake in mistakes
    ]
    return Table(title, "", ["Dialog", "Peak risk", "At turn", "Reasons"], rows)
