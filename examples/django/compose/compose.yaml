# The site on PostgreSQL, as a developer would run it. Nothing in this project knows about readproof.
name: clinic

services:
  web:
    build:
      target: web
      args:
        BASE_IMAGE: ${BASE_IMAGE:-python:3.13-slim}
    init: true
    environment:
      PGHOST: db
      PGUSER: postgres
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
      DJANGO_SUPERUSER_PASSWORD:
    ports:
      - 8000:8000
    volumes:
      - ../site:/site
    depends_on:
      db:
        condition: service_healthy

  db:
    build:
      target: db
      args:
        BASE_IMAGE: ${BASE_IMAGE:-python:3.13-slim}
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes:
      - records:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready -h localhost
      interval: 1s
      start_period: 60s

volumes:
  records:
