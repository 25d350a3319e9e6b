PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-model lint bench bench-all

setup: .venv/installed
	@scripts/get-browser $(BIN)
	@scripts/get-surface-tools $(BIN)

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

test: setup
	$(BIN)/pytest --numprocesses=4 --dist=worksteal

test-model: setup
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test-model]'
	@PATH="$$PATH:$(CURDIR)/.venv/llama/bin"; \
	command -v llama-server >/dev/null || micromamba create -q -y -p "$(CURDIR)/.venv/llama" -c conda-forge 'llama.cpp=*=cpu*' \
		|| { echo "make test-model needs llama.cpp's llama-server on PATH, or micromamba to install it"; exit 1; }; \
	$(BIN)/pytest -m real_model -s tests/real_model

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m benchmarks.speed

bench-all: bench
	set -e; for name in waiting ceilings scale journal cap selection soak chaos; do $(BIN)/python -m benchmarks.$$name; done
