# Each target sets up what it needs in .venv. Verilator and Icarus are fetched on first use.
PYTHON ?= python3
BOARD ?= zcu
BIN := .venv/bin

.PHONY: core test lint

core: .venv/core.installed
	$(BIN)/python -m rtl.build --board $(BOARD)

test: .venv/dev.installed
	$(BIN)/python -m pytest -n 2 --dist worksteal

lint: .venv/dev.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
