PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -q -n auto --dist worksteal
# Tests start many processes, each of which would parse the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test docs lowest oracle bench

demo: $(VENV)/.installed
	$(BIN)/texgauge demo

check: lint
	$(PYTEST) -m "not slow"

test: lint pytest

.PHONY: lint pytest
lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Numba checks no bounds, so the kernel tests run a second time with its checks compiled in.
pytest: $(VENV)/.installed-dev
	$(PYTEST)
	NUMBA_BOUNDSCHECK=1 NUMBA_OPT=1 NUMBA_LOOP_VECTORIZE=0 NUMBA_CACHE_DIR=$(abspath $(VENV))/numba-boundscheck $(PYTEST) -m kernels \
		$$(grep -rl --include='test_*.py' 'mark.kernels' tests)

docs: $(VENV)/.installed-dev
	$(BIN)/python docs/examples.py
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . site

# The tests on the lowest version of each dependency that pyproject.toml allows.
lowest: export PIP_CONSTRAINT := .venv-lowest/constraints.txt
lowest:
	mkdir -p .venv-lowest
	grep -o '"[a-z][a-z0-9-]*>=[0-9.]*"' pyproject.toml | tr -d '"' | sed 's/>=/==/' > $(PIP_CONSTRAINT)
	NUMBA_CACHE_DIR=$(abspath .venv-lowest)/numba $(MAKE) VENV=.venv-lowest oracle pytest

# Adds PyTorch and transformers, against which the network is tested. TORCH may name a CPU build.
TORCH ?= torch
oracle: $(VENV)/.installed-dev
	$(BIN)/python -m pip install --quiet "$(TORCH)" --editable ".[oracle]"

# make bench ONLY="entropy batch" runs some of the suites.
bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[sklearn]"
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/.installed
