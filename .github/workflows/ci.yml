name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    # On the runner itself and not in a container, so that the container tests have its Docker engine.
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    env:
      READPROOF_BASE_IMAGE: python:${{ matrix.python }}-slim
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # Without an engine the container tests would skip, so its absence fails here.
      - run: docker info
      # The tests of OCR were written against this font, and the other two confine agents.
      - run: scripts/apt-install fonts-dejavu-core bubblewrap slirp4netns
      # As root, since some tests mount a small file system.
      - run: sudo env PATH="$PATH" READPROOF_BASE_IMAGE="$READPROOF_BASE_IMAGE" .ci/run

  macos:
    # The runner has no Docker engine, and confinement and the desktop surfaces need Linux.
    runs-on: macos-15
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: make browser
      - run: >-
          .venv/bin/pytest tests/e2e/test_portable.py tests/unit/workers/test_ports.py
          tests/integration/workers/test_driver.py tests/integration/workers/test_widgets.py
      - run: make demo
