# Copy .env.example to .env and fill it in first. docs/install.md has the rest.
x-portal: &portal
  build: .
  init: true
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  env_file: .env
  environment:
    DRA_PORTAL_SECRET_KEY: ${DRA_PORTAL_SECRET_KEY:?set it in .env}
    DATABASE_URL: postgresql://portal:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/portal
    REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    DRA_PORTAL_LOG_FORMAT: json

x-check: &check
  interval: 15s
  timeout: 10s
  retries: 4
  start_period: 2m

services:
  # It migrates under a lock in PostgreSQL before it listens, and the others start once it is healthy.
  web:
    <<: *portal
    command: [web, --host, 0.0.0.0, --port, "8000"]
    ports:
      - 127.0.0.1:${PORT:-8000}:8000
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]

  worker:
    <<: *portal
    command: [worker]
    stop_grace_period: 1m
    depends_on:
      web: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, dra-portal, alive, worker]

  beat:
    <<: *portal
    command: [beat]
    depends_on:
      web: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, dra-portal, alive, beat]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: portal
      POSTGRES_DB: portal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      <<: *check
      # Over TCP, since the server that sets up a new volume answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, portal]

  # It needs no volume: a job whose message is lost is sent again from its row in the database.
  redis:
    image: redis:7
    restart: unless-stopped
    user: redis
    command: [redis-server, --port, "6379", --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      <<: *check
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]

volumes:
  database:
