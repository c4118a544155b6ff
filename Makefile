PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
CODE := allocator benchmarks dra_portal tests manage.py
# A file's tests stay together, since they share its servers. Reordering would leave files of a few long tests to the end.
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: run test test-postgres test-slow lint bench

run: .venv/.run
	$(BIN)/dra-portal serve --demo --port $(PORT)

test: .venv/.dev
	$(PYTEST)

test-postgres: .venv/.dev
	PORTAL_SETUP=postgres $(PYTEST) -m "not slow and not once" tests/portal

test-slow: .venv/.dev
	$(PYTEST) -m slow

lint: .venv/.dev
	$(BIN)/ruff check $(CODE)
	$(BIN)/ruff format --check $(CODE)
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m benchmarks

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.run
