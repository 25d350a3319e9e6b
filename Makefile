PYTHON ?= python3
BIN := .venv/bin
# Without cached bytecode, each of the tests' many processes would compile its modules again.
PYTEST := env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest
# A file's tests stay together, to share its fixtures. The files go in order, so the slow ones in e2e/ start first.
PARALLEL := --numprocesses=auto --dist=loadfile --no-loadscope-reorder

.PHONY: setup browser confinement test-tools frameworks demo test-fast test test-all test-model test-harness2 lint bench bench-all

setup: browser confinement
	@scripts/get-surface-tools $(BIN) rdp

browser: .venv/installed
	@scripts/get-browser $(BIN)

confinement: browser
	@scripts/get-confinement-tools

test-tools: browser confinement
	@scripts/get-surface-tools $(BIN) desktop
	@scripts/get-gallery-widgets
	@scripts/get-postgresql

frameworks: .venv/installed
	scripts/get-frameworks

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "readproof needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@# mypy and editors cannot follow the package-dir mapping, but they can follow this link.
	@mkdir -p .venv/typing && ln -sfn ../.. .venv/typing/readproof
	@touch $@

demo: setup
	@set -e; id=demo-$$(date +%Y%m%d-%H%M%S); \
	$(BIN)/readproof search --run-id $$id --screenshots none; \
	for run in $$id-base $$id-final; do \
		printf '\n$$ readproof report %s --outcomes\n' $$run; \
		$(BIN)/readproof report $$run --outcomes; \
	done

test-fast: .venv/installed
	$(PYTEST) tests/unit

test: test-tools
	$(PYTEST) $(PARALLEL)

# The benchmarks run alone, since they count the machine's containers, networks and shared memory.
test-all: setup frameworks
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test-all]'
	scripts/get-docker-test-tools
	scripts/get-gallery-widgets
	scripts/get-long-test-tools
	$(PYTEST) $(PARALLEL) -m 'not real_model and not harness2'
	$(BIN)/python -m benchmarks.chaos --kills 12 --cases 18 $$(docker info >/dev/null 2>&1 || echo --sandbox process)
	$(BIN)/python -m benchmarks.soak --rollouts 600 --warm 100

test-model: browser confinement frameworks
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test-model]'
	@PATH="$$PATH:$(CURDIR)/.venv/llama/bin:$(CURDIR)/.venv/ollama/bin"; \
	command -v llama-server >/dev/null || micromamba create -q -y -p "$(CURDIR)/.venv/llama" -c conda-forge 'llama.cpp=*=cpu*' \
		|| { echo "make test-model needs llama.cpp's llama-server on PATH, or micromamba to install it"; exit 1; }; \
	command -v ollama >/dev/null || micromamba create -q -y -p "$(CURDIR)/.venv/ollama" -c conda-forge 'ollama=*=cpu*' \
		|| { echo "make test-model needs ollama on PATH, or micromamba to install it"; exit 1; }; \
	$(BIN)/pytest -m real_model -s tests/real_model

# Harness² is not on PyPI. Install it as docs/harness2.md says, or give a checkout: make test-harness2 HARNESS2=folder
test-harness2: browser confinement
	$(if $(HARNESS2),PYTHONPATH="$(abspath $(HARNESS2))") $(PYTEST) -m harness2 tests/integration/search/test_harness2.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: browser
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test-all]'
	scripts/get-postgresql
	$(BIN)/python -m benchmarks.targets

bench-all: bench confinement
	set -e; for name in cap selection confinement soak chaos; do $(BIN)/python -m benchmarks.$$name; done
