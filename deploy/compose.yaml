# This file passes `docker compose config`, but has not been run.
#   POSTGRES_PASSWORD=… docker compose -f deploy/compose.yaml up -d
name: retake

services:
  retake:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      RETAKE_DB: postgres://retake@postgres/retake
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    # Loopback only: put a proxy that terminates TLS in front of it.
    ports: ["127.0.0.1:7383:7383"]
    depends_on:
      postgres:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 20s

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: retake
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "retake"]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  database:
