# Each target sets up .venv first. For a torch build of your choice: make TORCH=torch==2.13.0 ...
PYTHON ?= python3
TORCH ?= torch
VENV ?= .venv
OLDEST_VENV ?= .venv-oldest
BIN := $(VENV)/bin
# Python compiles the few modules that it imports; compiling all of them takes minutes.
INSTALL := $(BIN)/pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: demo test test-slow test-cluster test-gpu test-oldest lint bench

demo: $(VENV)/.core
	$(BIN)/nmph demo

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-slow: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m slow

test-cluster: $(VENV)/.dev
	$(BIN)/pytest -m cluster

# The large model is tried even if a test fails.
ON_GPU := $(BIN)/python -m benchmarks killed_worker rates --model Llama-3.1-8B --device cuda
test-gpu: $(VENV)/.dev
	$(BIN)/nmph doctor --device cuda
	$(BIN)/pytest --numprocesses 4 -m gpu; tests=$$?; $(ON_GPU) && exit $$tests

test-oldest: $(OLDEST_VENV)/.oldest
	$(OLDEST_VENV)/bin/pytest --numprocesses 2 --dist worksteal $(ARGS)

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

# Each dependency at its floor in pyproject.toml, with the newest test tools that suit them.
$(OLDEST_VENV)/.oldest: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet uv
	$(@D)/bin/python -m uv pip compile --quiet --resolution lowest-direct $< > $(@D)/floors.txt
	$(@D)/bin/python -m uv pip install --quiet --constraint $(@D)/floors.txt --editable '.[dev]'
	touch $@
