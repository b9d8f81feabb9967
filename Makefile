# Needs Python 3.11 or later, Rust and make. Everything else goes into virtual environments under build/.
# ARGS goes to pytest: make test ARGS='-k median'

PYTHON ?= python3
# The interpreters for `make installs`.
PYTHONS ?= $(shell for minor in `seq 11 20`; do python3.$$minor -c 'import sys; print(sys.executable)' 2>/dev/null; done)

ENVS := build/envs
TOOLS := $(ENVS)/tools/bin
DEV := $(ENVS)/dev/bin
UV := $(TOOLS)/uv --quiet
MATURIN := PATH="$(CURDIR)/$(TOOLS):$$PATH" maturin
# A test that hangs ends the run, with every thread's stack.
WATCHDOG := -o faulthandler_timeout=300 -o faulthandler_exit_on_timeout=true
# Directories are listed too, so that removing a file rebuilds the wheel.
SOURCES := Cargo.toml Cargo.lock pyproject.toml README.md \
	$(shell find src python -name __pycache__ -prune -o ! -name '*.so' -print)

# Zig links against an old glibc, which makes the wheel portable without a container.
ifeq ($(shell uname),Linux)
PORTABLE := --zig --compatibility manylinux2014
endif

.PHONY: demo test lint docs bench soak wheel installs oldest valgrind clean
.DELETE_ON_ERROR:
.SECONDARY:

demo: $(ENVS)/demo/ready
	$(ENVS)/demo/bin/python examples/demo.py

test: lint docs $(ENVS)/dev/ready
	cargo test --locked
	$(DEV)/pytest $(WATCHDOG) $(ARGS)

lint: $(ENVS)/dev/dependencies
	$(DEV)/ruff check
	$(DEV)/ruff format --check
	$(DEV)/mypy
	PYTHONPATH=python $(DEV)/lint-imports --no-cache
	cargo fmt --check
	PYO3_PYTHON="$(CURDIR)/$(DEV)/python" cargo clippy --locked --all-targets --features python -- -D warnings

docs: $(ENVS)/dev/ready
	$(DEV)/sphinx-build --quiet --fresh-env --fail-on-warning docs build/docs

bench: $(ENVS)/bench/ready
	$(ENVS)/bench/bin/pytest benches $(ARGS)

soak: $(ENVS)/soak/ready
	$(ENVS)/soak/bin/pytest -m soak $(ARGS)

wheel: build/wheel
	rm -f dist/*.tar.gz
	$(MATURIN) sdist --out dist

# The wheel, the sdist and the last commit, each in a clean environment of each interpreter.
installs: wheel $(ENVS)/dev/ready
	FASTVOTE_PYTHONS="$(PYTHONS)" $(DEV)/pytest -m install -v $(ARGS)

# The tests, on the lowest version that pyproject.toml allows of each dependency.
oldest: $(ENVS)/oldest/ready
	$(ENVS)/oldest/bin/pytest $(WATCHDOG) $(ARGS)

# The release build's kernels and native members under memcheck. Needs valgrind.
valgrind: $(ENVS)/dev/ready
	$(DEV)/pytest -m valgrind $(ARGS)

clean:
	rm -rf build dist target

$(TOOLS)/maturin: pyproject.toml
	$(PYTHON) -m venv $(ENVS)/tools
	$(TOOLS)/pip install --quiet uv
	$(UV) pip install --python $(TOOLS)/python --group wheel
	touch $@

# Every environment installs this one wheel, so the extension is compiled once.
build/wheel: $(SOURCES) | $(TOOLS)/maturin
	rm -f dist/*.whl
	$(MATURIN) build --release --locked $(PORTABLE) --interpreter $(TOOLS)/python --out dist
	touch $@

build/oldest.txt: $(TOOLS)/maturin
	rm -f $@
	$(UV) pip compile --python $(TOOLS)/python pyproject.toml --all-extras --no-deps \
		--resolution lowest-direct --output-file $@

NEEDS_dev := --group dev
NEEDS_soak := --group soak
NEEDS_bench := --group bench
NEEDS_oldest := --group oldest --constraints build/oldest.txt
$(ENVS)/oldest/dependencies: build/oldest.txt

$(ENVS)/%/dependencies: $(TOOLS)/maturin
	$(UV) venv --clear --python $(TOOLS)/python $(@D)
	$(UV) pip install --python $(@D) --requirements pyproject.toml $(NEEDS_$*)
	touch $@

$(ENVS)/%/ready: $(ENVS)/%/dependencies build/wheel
	$(UV) pip install --python $(@D) --no-deps --reinstall dist/*.whl
	touch $@
