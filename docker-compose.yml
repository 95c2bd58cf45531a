# A demonstration on one machine: `docker compose up`, then http://localhost:3000 for the dashboards
# and http://localhost:8000 for the service. Nothing asks for a password, so ports are published on
# loopback only, and each web server refuses other host names, which would be DNS rebinding.
name: kcenter

x-replica: &replica
  build: .
  restart: on-failure
  stop_grace_period: 40s
  depends_on:
    kafka: {condition: service_healthy}
  volumes:
    - checkpoints:/var/lib/kcenter

x-settings: &settings
  KCENTER_KAFKA: kafka:19092
  KCENTER_STORE: /var/lib/kcenter
  KCENTER_MEMORY_BUDGET: 512MiB
  KCENTER_PEERS: kcenter,kcenter-2
  KCENTER_ALLOW_ANONYMOUS: "true"
  KCENTER_ALLOWED_HOSTS: kcenter,kcenter-2

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: on-failure
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 60s

  kcenter:
    <<: *replica
    ports:
      - 127.0.0.1:8000:8000
    environment:
      <<: *settings
      KCENTER_ADVERTISE: http://kcenter:8000

  kcenter-2:
    <<: *replica
    environment:
      <<: *settings
      KCENTER_ADVERTISE: http://kcenter-2:8000

  producer:
    build: .
    command: [python, -m, kcenter_service.cli.simulate]
    restart: on-failure
    depends_on:
      kcenter: {condition: service_healthy}
    environment:
      KCENTER_KAFKA: kafka:19092
      KCENTER_URL: http://kcenter:8000
    healthcheck:
      disable: true  # the image's check is for a server; this one exits if it cannot produce

  # Not published, since it cannot refuse a host name. Grafana shows its alerts.
  prometheus:
    image: prom/prometheus:v3.5.0
    restart: on-failure
    volumes:
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/helm/kcenter/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 5s
      start_period: 30s

  grafana:
    image: grafana/grafana:12.3.1
    restart: on-failure
    depends_on:
      prometheus: {condition: service_healthy}
    ports:
      - 127.0.0.1:3000:3000
    environment:
      GF_SERVER_DOMAIN: localhost
      GF_SERVER_ENFORCE_DOMAIN: "true"
      # Everyone may look, and nobody can sign in, so the default admin password opens nothing.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/clustering.json
    volumes:
      - ./deploy/compose/datasource.yml:/etc/grafana/provisioning/datasources/kcenter.yml:ro
      - ./deploy/compose/dashboards.yml:/etc/grafana/provisioning/dashboards/kcenter.yml:ro
      - ./deploy/helm/kcenter/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://localhost:3000/api/health"]
      interval: 5s
      start_period: 60s

volumes:
  kafka:
  checkpoints:
  prometheus:
  grafana:
