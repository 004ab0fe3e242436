PYTHON ?= python3
OTHER_PYTHON ?= python3.13
OTHER := build/other-python
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 3 --dist loadfile
QUICK := -m "not longer and not full"
# The tests keep every core busy, so threads within them would only wait for one another.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

# Where Debian's PostgreSQL is installed and no server is named, the tests get a throwaway one on loopback.
ifndef CKD_TEST_POSTGRESQL
ifneq ($(wildcard /usr/lib/postgresql/*/bin/initdb),)
SERVER := pg_virtualenv -t -o max_connections=400 env CKD_TEST_POSTGRESQL=postgresql:///postgres
endif
endif

# Every test that starts a server or a command would otherwise compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-longer test-full test-slow test-postgresql test-wheel test-other-python lint

run: .venv/installed
	$(BIN)/ckd serve

test: .venv/installed-dev
	$(ONE_THREAD) $(SERVER) $(PYTEST) $(QUICK)

test-longer: .venv/installed-dev
	$(ONE_THREAD) $(SERVER) $(PYTEST) -m "longer and not full"

test-full: test test-longer test-slow test-postgresql test-other-python

test-slow: .venv/installed-spark
	$(SERVER) $(PYTEST) -m full

test-postgresql: .venv/installed-dev
	$(ONE_THREAD) $(SERVER) $(PYTEST) --postgresql tests/workspace tests/workflows tests/cli tests/browser/test_team.py

test-wheel: .venv/installed-dev
	$(BIN)/pytest -m full tests/install -k wheel

test-other-python: $(OTHER)/installed
	$(ONE_THREAD) $(SERVER) $(OTHER)/bin/pytest -n 3 --dist loadfile --without-shared $(QUICK)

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

.venv/installed-spark: .venv/installed-dev
	$(BIN)/python -m pip install --quiet -e ".[spark]"
	touch $@

$(OTHER)/installed: requirements.txt pyproject.toml
	$(OTHER_PYTHON) -m venv $(OTHER)
	$(OTHER)/bin/python -m pip install --quiet -e ".[dev]"
	touch $@
