"""Grafana as code: dashboards, alert rules, and two ways to install them."""
