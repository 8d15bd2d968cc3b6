PYTHON ?= python3
NEWEST_PYTHON ?= 3.14
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet

# Each run of these compiles the kernels anew, so they are kept short.
KERNEL_TESTS ?= tests/_native/test_jit.py tests/inputs tests/selection/test_pairs.py \
	tests/storage/test_migration.py tests/streaming/test_late_labels.py \
	tests/streaming/test_numbers.py tests/streaming/test_twin.py tests/text
QUICK_TESTS ?= nbstream tests/inputs/test_reading.py tests/io/test_files.py tests/io/test_report.py \
	tests/models/test_river.py tests/offline tests/serving tests/storage

.PHONY: demo kafka-demo test test-slow test-bounds test-newest test-lowest lint bench
demo: .venv/ready
	$(BIN)/nbstream demo

kafka-demo: .venv/ready
	$(BIN)/python tools/compose.py

test: .venv/ready
	$(BIN)/nbstream compile
	$(BIN)/pytest --numprocesses 4 --dist worksteal -m "not slow"

test-slow: .venv/ready
	$(INSTALL) --python .venv pyspark
	$(BIN)/pytest -m slow

test-bounds: .venv/ready
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -m "not slow" $(KERNEL_TESTS)

# One compile serves two checks: the newest Python, and the bounds of every array.
test-newest: build/newest/ready
	NUMBA_BOUNDSCHECK=1 build/newest/bin/pytest -m "not slow" $(KERNEL_TESTS)

test-lowest: build/lowest/ready
	build/lowest/bin/pytest -m "not slow and not broker" -k "not browser" $(QUICK_TESTS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/ready
	$(INSTALL) --python .venv --editable ".[bench]"
	$(BIN)/python benchmarks/speed.py

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	$(INSTALL) --compile-bytecode --python .venv --editable ".[dev]"
	touch $@

build/newest/ready: .venv/ready
	$(BIN)/uv venv --quiet --clear --python $(NEWEST_PYTHON) $(@D)
	$(INSTALL) --python $(@D) --editable ".[dev]"
	touch $@

# The second install adds the tests' own tools, and must leave the first one's versions alone.
build/lowest/ready: .venv/ready
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(INSTALL) --python $(@D) --resolution lowest-direct --editable ".[sklearn]"
	$(BIN)/uv pip freeze --quiet --python $(@D) --exclude-editable > $(@D)/versions.txt
	$(INSTALL) --python $(@D) --constraints $(@D)/versions.txt --editable ".[dev]"
	touch $@
