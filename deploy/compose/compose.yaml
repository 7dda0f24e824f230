services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_NUM_PARTITIONS: "4"

  generator:
    build: &image {context: ../.., dockerfile: deploy/Dockerfile}
    entrypoint: [python, /generate.py, "kafka:9092", host.metrics]
    volumes: ["./generate.py:/generate.py:ro"]
    depends_on: [kafka]
    restart: on-failure

  streamforest:
    build: *image
    volumes: ["./job.yaml:/etc/streamforest/job.yaml:ro"]
    read_only: true
    deploy: {replicas: 2}
    depends_on: [generator]
    restart: on-failure # It ends if the topic is not there yet.
    stop_grace_period: 30s

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    volumes: ["../prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro"]
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:12.1.0
    environment: {GF_AUTH_ANONYMOUS_ENABLED: "true"}
    volumes:
      - ../grafana/streamforest.json:/dashboards/streamforest.json:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/streamforest.yml:ro
      - ./grafana-sources.yml:/etc/grafana/provisioning/datasources/streamforest.yml:ro
    ports: ["127.0.0.1:3000:3000"]
