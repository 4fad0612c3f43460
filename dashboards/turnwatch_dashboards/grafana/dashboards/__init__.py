"""One module for each dashboard."""

from turnwatch_dashboards.grafana.dashboards import bots, dialog, floor, models, pipeline

DASHBOARD_BUILDERS = (floor.build, dialog.build, bots.build, models.build, pipeline.build)
