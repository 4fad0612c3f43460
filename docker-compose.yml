# The cluster on one machine: run deploy/make-env.sh once, then `docker compose up --build --wait`.
name: turnwatch

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}  # it rotates; the default does not

x-probe: &probe
  interval: 10s
  timeout: 8s
  retries: 6
  start_period: 2m

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile

x-turnwatch: &turnwatch
  <<: *service
  build: *build
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 30s
  configs:
    - {source: settings, target: /etc/turnwatch.toml}

x-environment: &environment
  TURNWATCH_CONFIG: /etc/turnwatch.toml
  TURNWATCH_KAFKA: kafka:19092
  TURNWATCH_API_TOKEN: ${TURNWATCH_API_TOKEN:?run deploy/make-env.sh}
  TURNWATCH_HASH_KEY: ${TURNWATCH_HASH_KEY:?run deploy/make-env.sh}

x-storing-environment: &storing-environment
  <<: *environment
  TURNWATCH_CLICKHOUSE: clickhouse://turnwatch:${CLICKHOUSE_WRITER_PASSWORD:?run deploy/make-env.sh}@clickhouse:9000/turnwatch

services:
  gateway:
    <<: *turnwatch
    command: [serve]
    environment: *storing-environment
    ports: ["127.0.0.1:8400:8400"]
    depends_on:
      sink: {condition: service_healthy}  # it creates the tables
    healthcheck:
      <<: *probe
      # Its /readyz speaks for the whole pipeline; it accepts events while parts of that are down.
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8400/healthz')"]

  worker:
    <<: *turnwatch
    command: [worker]
    environment:
      <<: *environment
      TURNWATCH_CLICKHOUSE: clickhouse://worker:${CLICKHOUSE_WORKER_PASSWORD:?run deploy/make-env.sh}@clickhouse:9000/turnwatch
      TURNWATCH_INFER: ${TURNWATCH_INFER:-}
    volumes: ["models:/data"]  # promoted models are unpacked here
    deploy: {replicas: 2}
    depends_on:
      kafka: {condition: service_healthy}
      infer: {condition: service_healthy, required: false}
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8401/readyz')"]

  sink:
    <<: *turnwatch
    command: [sink]
    environment: *storing-environment
    depends_on:
      kafka: {condition: service_healthy}
      clickhouse: {condition: service_healthy}
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8402/readyz')"]

  # Add COMPOSE_PROFILES=gpu and TURNWATCH_INFER=infer:8500 to .env.
  infer:
    <<: *turnwatch
    profiles: [gpu]
    build:
      <<: *build
      args: {TORCH_BACKEND: ""}
    command: [infer, --host, 0.0.0.0, --port, "8500", --require-gpu]
    tmpfs: ["/tmp:exec"]  # Triton loads the libraries that it compiles there
    environment:
      TURNWATCH_CONFIG: /etc/turnwatch.toml
      TURNWATCH_API_TOKEN: ${TURNWATCH_API_TOKEN:?run deploy/make-env.sh}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8500))"]

  kafka:
    <<: *service
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1  # no replica holds what a power cut would take
    volumes: ["kafka:/var/lib/kafka/data"]
    stop_grace_period: 1m
    healthcheck:
      <<: *probe
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 30s  # each check starts a JVM
      timeout: 20s

  clickhouse:
    <<: *service
    image: clickhouse/clickhouse-server:26.8.36.3
    environment:
      CLICKHOUSE_SKIP_USER_SETUP: 1  # users.xml defines the users, and removes `default`
      CLICKHOUSE_WRITER_PASSWORD: ${CLICKHOUSE_WRITER_PASSWORD:?run deploy/make-env.sh}
      CLICKHOUSE_READER_PASSWORD: ${CLICKHOUSE_READER_PASSWORD:?run deploy/make-env.sh}
      CLICKHOUSE_WORKER_PASSWORD: ${CLICKHOUSE_WORKER_PASSWORD:?run deploy/make-env.sh}
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ./deploy/clickhouse/users.xml:/etc/clickhouse-server/users.d/turnwatch.xml:ro
      - ./deploy/clickhouse/logging.xml:/etc/clickhouse-server/config.d/turnwatch.xml:ro
    ulimits: {nofile: 262144}
    stop_grace_period: 1m
    healthcheck:
      <<: *probe
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8123/ping"]

  grafana:
    <<: *service
    image: grafana/grafana:12.4.12
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:?run deploy/make-env.sh}
      # In the background: with PREINSTALL_SYNC, a failed download would stop Grafana.
      GF_PLUGINS_PREINSTALL: grafana-clickhouse-datasource@4.20.0
      HTTPS_PROXY: ${GRAFANA_HTTPS_PROXY:-}
      NO_PROXY: clickhouse
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/turnwatch-floor.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"  # one click would publish customers' words
      GF_PUBLIC_DASHBOARDS_ENABLED: "false"
      CLICKHOUSE_HOST: clickhouse
      CLICKHOUSE_PORT: 9000
      CLICKHOUSE_READER_PASSWORD: ${CLICKHOUSE_READER_PASSWORD:?run deploy/make-env.sh}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ${GRAFANA_PROVISIONING:-./dashboards/turnwatch_dashboards/grafana/provisioning}:/etc/grafana/provisioning:ro
    depends_on:
      sink: {condition: service_healthy}
    healthcheck:
      <<: *probe
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:3000/api/health"]

configs:
  settings:
    file: ${TURNWATCH_CONFIG:-./deploy/turnwatch.toml}

volumes:
  kafka:
  clickhouse:
  grafana:
  models:
