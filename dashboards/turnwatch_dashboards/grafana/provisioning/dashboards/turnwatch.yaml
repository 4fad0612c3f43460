apiVersion: 1
providers:
  - name: Turnwatch
    type: file
    folder: Turnwatch
    options:
      path: /etc/grafana/provisioning/dashboards
