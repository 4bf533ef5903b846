# The server, Prometheus and Grafana. docs/deployment.md has the steps that make the keys.
name: nearveil

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  nearveil:
    <<: *confined
    build: ..
    read_only: true
    ports: ["127.0.0.1:7420:7420"]
    secrets: [master.key, admin.key]
    volumes: ["data:/data"]
    # Requests in flight get 20 seconds to finish.
    stop_grace_period: 30s

  # It has no login, so it publishes no port.
  prometheus:
    <<: *confined
    image: docker.io/prom/prometheus:v3.5.2
    secrets: [metrics.key]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: docker.io/grafana/grafana:11.6.16
    ports: ["127.0.0.1:3000:3000"]
    secrets: [grafana.password]
    volumes:
      - ./grafana/grafana.ini:/etc/grafana/grafana.ini:ro
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

secrets:
  master.key: {file: secrets/master.key}
  admin.key: {file: secrets/admin.key}
  metrics.key: {file: secrets/metrics.key}
  grafana.password: {file: secrets/grafana.password}

volumes:
  data:
  prometheus:
  grafana:
