PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
BIN := $(VENV)/bin
PEER_PYTHON ?= python3.13
PEERS := .venv-peers

# Without bytecode, every command spends seconds compiling its imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test validate lint references lock bench

install: $(VENV)/.installed

$(VENV)/.installed: .python-version setup.cfg requirements.lock requirements-dev.lock
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -r requirements.lock -r requirements-dev.lock
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

demo: install
	$(BIN)/tsbids-simulate demo/bids --patients 14 --controls 14 --effect 2
	$(BIN)/tsbids demo/bids demo/out participant
	$(BIN)/tsbids demo/bids demo/out group --clinical ygtss

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --ignore tests/validation

# Needs real scans and cohorts in the folder that TSBIDS_VALIDATION_DATA names.
validate: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile tests/validation

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/generate_references.py --check

references: install
	$(BIN)/python scripts/generate_references.py

LOCK := $(BIN)/uv pip compile --quiet --universal --python-version $(PYTHON_VERSION) --no-header --no-annotate setup.cfg
lock: install
	$(LOCK) --output-file requirements.lock
	$(LOCK) --extra dev --constraint requirements.lock | grep -vxFf requirements.lock > requirements-dev.lock

# antspyx and niimath have no wheels for a later Python, so they get an environment of their own.
$(PEERS)/.installed:
	$(PEER_PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet antspyx nibabel niimath
	touch $@

bench: install $(PEERS)/.installed
	$(BIN)/python -m benchmarks $(BENCHMARKS)
