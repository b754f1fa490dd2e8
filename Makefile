PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench network

demo: .venv/.installed
	$(BIN)/texgauge demo

# Numba checks no bounds, so the kernel tests run a second time with its checks compiled in.
test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n auto
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=.venv/numba-boundscheck $(BIN)/pytest -q -n auto -m kernels

# Adds the network extra, whose test is skipped without it. TORCH may name a build for the CPU.
TORCH ?= torch
network: .venv/.installed-dev
	$(BIN)/python -m pip install --quiet "$(TORCH)" --editable ".[network]"

# make bench ONLY="entropy batch" runs some of the suites.
bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/.installed
