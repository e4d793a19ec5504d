PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint kafka chaos bench tools lock

demo: .venv/product
	$(BIN)/freshness demo

test: tools
	$(BIN)/pytest $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: .cache/kafka/resolved
	$(PYTHON) dev/broker.py

chaos: .venv/dev .cache/kafka/resolved
	$(BIN)/python -m chaos $(ARGS)

bench: tools
	@$(BIN)/python -m compileall -q tracker  # as installing does, so that no command is timed compiling
	$(BIN)/python -m benchmarks $(ARGS)

tools: .venv/dev .cache/kafka/resolved .cache/dbt/installed
	@dev/system-packages kcat prometheus prometheus-alertmanager postgresql chromium

lock: .venv/dev
	$(BIN)/uv pip compile --quiet --extra dev --no-header --no-annotate pyproject.toml -o dev/constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: set PYTHON=")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || dev/system-packages python3-venv
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml dev/constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint dev/constraints.txt --editable .
	@touch $@

.venv/dev: pyproject.toml dev/constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint dev/constraints.txt --editable '.[dev]'
	@touch $@ .venv/product

.cache/kafka/resolved: dev/kafka/pom.xml
	@dev/system-packages default-jdk-headless maven
	rm -rf .cache/kafka
	mvn --quiet --batch-mode --file $< dependency:copy-dependencies -DoutputDirectory="$(CURDIR)/.cache/kafka"
	@touch $@

# dbt has a place of its own, since its pins would otherwise decide the product's.
.cache/dbt/installed: dev/dbt-requirements.txt | $(BIN)/pip
	$(PYTHON) -m venv .cache/dbt
	.cache/dbt/bin/python -m ensurepip >/dev/null
	.cache/dbt/bin/python -m pip install --quiet --requirement $<
	@touch $@
