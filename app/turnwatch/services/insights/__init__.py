"""The Insights report: how the bots did in a period, against the period before."""

from turnwatch.services.insights.builder import build_report
from turnwatch.services.insights.page import format_value, render_page
from turnwatch.services.insights.periods import Period, build_period
from turnwatch.services.insights.report import Figure, Report

__all__ = [
    "Figure",
    "Period",
    "Report",
    "build_period",
    "build_report",
    "format_value",
    "render_page",
]
