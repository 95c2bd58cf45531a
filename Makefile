PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e

.PHONY: install demo test lint bench chaos broker

install: .venv/base

demo: .venv/base
	$(BIN)/kcenter demo $(ARGS)

test: .venv/with-test
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/with-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-loadtest
	$(BIN)/python -m loadtest $(ARGS)

chaos: .venv/with-loadtest
	$(BIN)/python -m loadtest.chaos

broker: .venv/with-test
	$(BIN)/python -m tests.broker.kafka

.venv/base: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "kcenter needs Python 3.15 or later; name one with PYTHON=")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/with-%: .venv/base
	$(INSTALL) '.[$*]'
	touch $@
