# The server, Prometheus and Grafana. docs/deployment.md has the steps that make the keys.
name: nearveil

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# The profile `cluster`: two shards of two replicas, on PostgreSQL. docs/scaling.md starts it.
x-node: &node
  <<: *confined
  profiles: [cluster]
  build: ..
  read_only: true
  depends_on: {postgres: {condition: service_healthy}}
  networks: [default, database]
  secrets: [master.key, admin.key, database.url, database.crt]
  stop_grace_period: 30s

x-database: &database
  NEARVEIL_DATABASE_URL_FILE: /run/secrets/database.url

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

  node-1a:
    <<: *node
    ports: ["127.0.0.1:7421:7420"]
    environment: {<<: *database, NEARVEIL_SHARD: 1/2, NEARVEIL_ADVERTISE: "http://node-1a:7420"}

  node-1b:
    <<: *node
    ports: ["127.0.0.1:7422:7420"]
    environment: {<<: *database, NEARVEIL_SHARD: 1/2, NEARVEIL_ADVERTISE: "http://node-1b:7420"}

  node-2a:
    <<: *node
    ports: ["127.0.0.1:7423:7420"]
    environment: {<<: *database, NEARVEIL_SHARD: 2/2, NEARVEIL_ADVERTISE: "http://node-2a:7420"}

  node-2b:
    <<: *node
    ports: ["127.0.0.1:7424:7420"]
    environment: {<<: *database, NEARVEIL_SHARD: 2/2, NEARVEIL_ADVERTISE: "http://node-2b:7420"}

  postgres:
    <<: *confined
    profiles: [cluster]
    image: docker.io/library/postgres:15-bookworm
    user: postgres
    networks: [database]
    secrets: [database.password, database.crt, database.key]
    environment:
      POSTGRES_USER: nearveil
      POSTGRES_PASSWORD_FILE: /run/secrets/database.password
    # It takes only a key that nobody else may read.
    entrypoint: [sh, -c]
    command:
      - >-
        install --mode=600 /run/secrets/database.key /tmp/database.key &&
        exec docker-entrypoint.sh postgres -c ssl=on -c ssl_key_file=/tmp/database.key
        -c ssl_cert_file=/run/secrets/database.crt
    healthcheck: {test: [CMD, pg_isready, --host=127.0.0.1, --username=nearveil], interval: 2s, retries: 30}
    volumes: ["postgres:/var/lib/postgresql/data"]

networks:
  database: {internal: true}

secrets:
  database.crt: {file: secrets/database.crt}
  database.key: {file: secrets/database.key}
  database.password: {file: secrets/database.password}
  database.url: {file: secrets/database.url}
  master.key: {file: secrets/master.key}
  admin.key: {file: secrets/admin.key}
  metrics.key: {file: secrets/metrics.key}
  grafana.password: {file: secrets/grafana.password}

volumes:
  data:
  postgres:
  prometheus:
  grafana:
