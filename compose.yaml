# `docker compose up` runs the demo search with a container for each rollout, and serves its results.
# The "Docker Compose" section of docs/isolation.md explains the variables.
services:
  readproof:
    build:
      context: .
      args:
        BASE_IMAGE: ${READPROOF_BASE_IMAGE:-python:3.13-slim}
    init: true
    # Stopping lets the rollouts in progress finish, which can take as long as their time limit.
    stop_grace_period: 6m
    working_dir: /project
    volumes:
      - .:/project
      # Any code with this socket can do whatever the Docker engine can, which usually means root on the host.
      - ${READPROOF_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    extra_hosts:
      - host.docker.internal:host-gateway
    environment:
      READPROOF_HOME: /project/.readproof
      READPROOF_BASE_IMAGE: ${READPROOF_BASE_IMAGE:-}
      READPROOF_COMMAND: ${READPROOF_COMMAND:-search}
      READPROOF_EXPERIMENT: ${READPROOF_EXPERIMENT:-examples/demo.toml}
      READPROOF_RUN_ID: ${READPROOF_RUN_ID:-}
      READPROOF_MODEL: ${READPROOF_MODEL:-}
      READPROOF_BASE_URL: ${READPROOF_BASE_URL:-}
      READPROOF_PRICE: ${READPROOF_PRICE:-}
      READPROOF_MAX_SPEND: ${READPROOF_MAX_SPEND:-}
      READPROOF_FLAGS: ${READPROOF_FLAGS:-}
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
      GEMINI_API_KEY: ${GEMINI_API_KEY:-}
      GOOGLE_API_KEY: ${GOOGLE_API_KEY:-}

  viewer:
    # This is the image that the service above builds.
    image: ${COMPOSE_PROJECT_NAME}-readproof
    pull_policy: never
    init: true
    command: [view, --listen=0.0.0.0]
    working_dir: /project
    volumes:
      - .:/project:ro
    ports:
      - 127.0.0.1:${READPROOF_PORT:-8484}:8484
    environment:
      READPROOF_HOME: /project/.readproof
