name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    container:
      # Debian 12 has the browser and FreeRDP 2. With no Docker client in it, the container tests skip.
      image: python:${{ matrix.python }}-bookworm
      # Some tests mount a small file system, and some end processes that an init has to reap.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
