"""What people look at: the supervisor console and Grafana."""
