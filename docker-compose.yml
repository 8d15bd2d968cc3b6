x-nbstream: &nbstream
  build: .
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    NBSTREAM_BOOTSTRAP: kafka:19092
    # Other containers can scrape this port. It is not published on the host.
    NBSTREAM_METRICS_HOST: 0.0.0.0
    NBSTREAM_METRICS_PORT: "9100"
  depends_on:
    kafka:
      condition: service_healthy
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - >-
        import os, urllib.request as r;
        r.urlopen('http://127.0.0.1:' + os.environ['NBSTREAM_METRICS_PORT'] + '/readyz')
    interval: 5s
    start_period: 90s

services:
  kafka:
    image: apache/kafka:4.3.1
    ports:
      - 127.0.0.1:9092:9092
    # Setting any of these discards all the image's defaults.
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    volumes:
      - kafka-data:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]
      interval: 5s
      timeout: 20s
      start_period: 60s

  learner:
    <<: *nbstream
    command: [kafka, learn]

  predictor:
    <<: *nbstream
    command: [kafka, predict]
    deploy:
      replicas: 2

  feed:
    <<: *nbstream
    command: [kafka, send, --demo, --rate, "300", --delay, "50"]
    healthcheck:
      disable: true

  # NBSTREAM_TOKEN=... docker compose --profile http up
  server:
    <<: *nbstream
    profiles: [http]
    command: [serve]
    environment:
      NBSTREAM_BOOTSTRAP: kafka:19092
      NBSTREAM_HTTP_HOST: 0.0.0.0
      NBSTREAM_HTTP_PORT: "8000"
      NBSTREAM_TOKEN: ${NBSTREAM_TOKEN:-}
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - >-
          import os, urllib.request as r;
          r.urlopen('http://127.0.0.1:' + os.environ['NBSTREAM_HTTP_PORT'] + '/readyz')
      interval: 5s
      start_period: 90s

volumes:
  kafka-data:
