PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-full lint

run: .venv/installed
	$(BIN)/ckd serve

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

test-full: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile -m ""

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/installed-dev: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@ .venv/installed
