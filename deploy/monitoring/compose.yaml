# docker compose -f deploy/monitoring/compose.yaml up, then open http://127.0.0.1:3000
# The learner serves on loopback, so both share the host's network. In Docker Desktop, turn on
# "Enable host networking".
name: sparring-monitoring

services:
  prometheus:
    image: prom/prometheus:v2.53.4
    network_mode: host
    command:
      - --config.file=/monitoring/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - .:/monitoring:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.4.16
    network_mode: host
    environment:
      GF_PATHS_CONFIG: /monitoring/grafana/grafana.ini
      GF_PATHS_PROVISIONING: /monitoring/grafana/provisioning
      SPARRING_DASHBOARDS: /monitoring/grafana/dashboards
      PROMETHEUS_PORT: "9090"
    volumes:
      - .:/monitoring:ro

volumes:
  prometheus:
