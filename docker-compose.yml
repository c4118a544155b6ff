# A web process and a worker on Redis, sharing SQLite in a volume. `docker compose logs web` shows how to sign in.
x-portal: &portal
  build: .
  init: true
  restart: unless-stopped
  environment:
    REDIS_URL: redis://redis:6379/0
    DRA_PORTAL_URL: ${DRA_PORTAL_URL:-}
  volumes:
    - home:/data

services:
  web:
    <<: *portal
    command: serve --host 0.0.0.0 --no-worker
    ports:
      - 127.0.0.1:8000:8000
    depends_on:
      - redis
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s

  worker:
    <<: *portal
    command: worker
    depends_on:
      web:
        condition: service_healthy

  redis:
    image: redis:7-alpine
    restart: unless-stopped

volumes:
  home:
