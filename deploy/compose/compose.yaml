# Two nodes on one PostgreSQL. The tests check this file against the Compose schema, and run the nodes' command
# line, environment and health checks without containers. It has not been run by Docker Compose.
#
# In this folder, edit paystile.toml, and then:
#
#   (umask 077; cat >.env) <<END
#   UPSTREAM_URL=https://api.example.com
#   POSTGRES_PASSWORD=$(openssl rand -hex 32)
#   PAYSTILE_ADMIN_TOKEN=$(openssl rand -hex 32)
#   END
#   docker compose build node-1
#   docker compose up --wait
#   docker compose exec node-1 paystile customer list

name: paystile

x-node: &node
  image: paystile
  pull_policy: never
  restart: unless-stopped
  environment:
    DATABASE_URL: postgres://paystile:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/paystile
    PAYSTILE_ADMIN_TOKEN: ${PAYSTILE_ADMIN_TOKEN:?set it in .env}
    UPSTREAM_URL: ${UPSTREAM_URL:?set it in .env}
  volumes:
    - ./paystile.toml:/data/paystile.toml:ro
  depends_on:
    postgres: { condition: service_healthy }
  healthcheck:
    test: [CMD, paystile, health, --ready]
    interval: 5s
    timeout: 5s
    start_period: 10m
  # Keep this above server.drain_delay and server.drain_timeout together.
  stop_grace_period: 60s

services:
  # The ports are on the host's loopback, for a load balancer that runs there.
  node-1:
    <<: *node
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]

  node-2:
    <<: *node
    ports: ["127.0.0.1:8090:8080", "127.0.0.1:8091:8081"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: paystile
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      POSTGRES_DB: paystile
    volumes:
      - books:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new database listens only on a socket file.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=paystile]
      interval: 2s
      start_period: 1m

volumes:
  books:
