apiVersion: 1
datasources:
  - name: Turnwatch
    uid: turnwatch-clickhouse
    type: grafana-clickhouse-datasource
    jsonData:
      host: $CLICKHOUSE_HOST
      port: $CLICKHOUSE_PORT
      protocol: native
      secure: false
      username: grafana
      defaultDatabase: turnwatch
      queryTimeout: "30"
    secureJsonData:
      password: $CLICKHOUSE_READER_PASSWORD
