# Each target sets up .venv first. For a torch build of your choice: make TORCH=torch==2.13.0 ...
PYTHON ?= python3
TORCH ?= torch
VENV ?= .venv
BIN := $(VENV)/bin
# Python compiles the few modules that it imports; compiling all of them takes minutes.
INSTALL := $(BIN)/pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: demo test test-slow test-cluster lint bench

demo: $(VENV)/.core
	$(BIN)/nmph demo

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-slow: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m slow

test-cluster: $(VENV)/.dev
	$(BIN)/pytest -m cluster

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) '$(TORCH)'
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: $(VENV)/.core
	$(INSTALL) --editable '.[$*]'
	touch $@
