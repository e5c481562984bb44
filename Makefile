# Needs only Python 3.11 or later. Choose another with `make PYTHON=python3.13 ...`.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: help demo test test-long check setup broker pins lowest

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /make \1	/p' Makefile | expand -t 16

demo: $(VENV)/.core ## Run the whole pipeline on an embedded broker
	$(BIN)/siruos demo $(ARGS)

test: setup ## Run the tests on every core, or some of them with ARGS=tests/cli
	OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
		$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

test-long: ## Run the long tests, which `make test` leaves out
	$(MAKE) test ARGS="-m long $(ARGS)"

check: setup ## Lint, and check formatting, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(VENV)/.extras ## Build .venv with every extra

broker: $(VENV)/.python ## Run Apache Kafka on 127.0.0.1:9092 (needs Java 17 and Maven)
	@$(BIN)/python -m tests.brokers

pins: ## Bring constraints.txt in line with pyproject.toml (needs uv; ARGS=--upgrade for newer)
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt $(ARGS)

lowest: ## Run the tests at the lowest versions that pyproject.toml allows (needs uv)
	uv venv --quiet --clear --python $(PYTHON) .venv-lowest
	uv pip install --quiet --python .venv-lowest --resolution lowest-direct -e '.[automl,msk,ray,registry]'
	uv pip install --quiet --python .venv-lowest -e '.[dev]'
	NUMBA_CACHE_DIR=$(CURDIR)/.venv-lowest/kernels .venv-lowest/bin/pytest $(ARGS)

$(VENV)/.python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("siruos needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(VENV)/.core: $(VENV)/.python pyproject.toml constraints.txt
	@echo "Installing siruos into $(VENV). The first time takes a minute or two."
	$(INSTALL) -e .
	@touch $@

$(VENV)/.extras: $(VENV)/.python pyproject.toml constraints.txt
	@echo "Installing siruos and its extras into $(VENV). The first time takes a few minutes."
	$(INSTALL) -e '.[automl,msk,ray,registry,dev]'
	@touch $@ $(VENV)/.core
