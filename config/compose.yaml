# A local Grafana stack with hooktel's dashboards and alerts, on loopback only. docs/grafana.md has its exporters.
#
#   docker compose -f config/compose.yaml up -d    # then http://localhost:3000
name: hooktel

services:
  loki:
    image: grafana/loki:3.7.6
    command: -config.file=/etc/loki/hooktel.yaml
    ports: ["127.0.0.1:3100:3100"]
    volumes: ["./loki.yaml:/etc/loki/hooktel.yaml:ro", "loki:/loki"]

  tempo:
    image: grafana/tempo:2.9.0
    command: -config.file=/etc/tempo.yaml
    ports: ["127.0.0.1:4418:4318"]
    volumes: ["./tempo.yaml:/etc/tempo.yaml:ro", "tempo:/var/tempo"]

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --web.enable-otlp-receiver]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ../dashboards:/var/lib/hooktel/dashboards:ro

volumes:
  loki:
  tempo:
  prometheus:
