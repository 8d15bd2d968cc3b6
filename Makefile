PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo kafka-demo test test-slow lint bench
demo: .venv/ready
	$(BIN)/nbstream demo

kafka-demo: .venv/ready
	$(BIN)/python tools/compose.py

test: .venv/ready
	$(BIN)/python tools/warm_up.py
	$(BIN)/pytest --numprocesses 4 --dist worksteal -m "not slow"

test-slow: .venv/ready
	$(BIN)/pytest -m slow

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/ready
	$(BIN)/uv pip install --quiet --python .venv --editable ".[bench]"
	$(BIN)/python benchmarks/speed.py

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv --editable ".[dev]"
	touch $@
