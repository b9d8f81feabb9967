# Needs Python 3.14 or later, Rust 1.100 and make. Everything else goes into virtual environments under build/.
# ARGS goes to pytest: make test ARGS='-k median'

PYTHON ?= python3
# The interpreters for `make installs`, oldest first. pyenv runs a version only if it is asked for it.
PYTHONS ?= $(shell for minor in `seq 14 20`; do \
	PYENV_VERSION=3.$$minor python3.$$minor -c 'import sys; print(sys.executable)' 2>/dev/null; done; true)
NEWEST ?= $(lastword $(PYTHON) $(PYTHONS))

# Many tests and benchmarks start a process, which would compile every library anew.
unexport PYTHONDONTWRITEBYTECODE

ENVS := build/envs
TOOLS := $(ENVS)/tools/bin
DEV := $(ENVS)/dev/bin
UV := $(TOOLS)/uv --quiet
MATURIN := PATH="$(CURDIR)/$(TOOLS):$$PATH" maturin
# Tests run in two processes, so idle threads must not spin.
QUIET_THREADS := OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4
# A test that hangs is ended, with every thread's stack.
PYTEST = $(QUIET_THREADS) $(ENVS)/$(1)/bin/pytest -n 2 --dist loadfile \
	-o faulthandler_timeout=300 -o faulthandler_exit_on_timeout=true $(ARGS)
# Directories are listed too, so that removing a file rebuilds the wheel.
SOURCES := Cargo.toml Cargo.lock pyproject.toml \
	$(shell find src python -name __pycache__ -prune -o ! -name '*.so' -print)

# Zig links against an old glibc, which makes the wheel portable without a container.
ifeq ($(shell uname),Linux)
PORTABLE := --zig --compatibility manylinux2014
endif

.PHONY: demo test pytest lint docs bench soak wheel installs oldest collect assertions valgrind clean
.DELETE_ON_ERROR:
.SECONDARY:

demo: $(ENVS)/demo/ready
	$(ENVS)/demo/bin/python examples/demo.py

test: lint docs $(ENVS)/dev/ready
	cargo test --locked
	$(call PYTEST,dev)

# Only the Python tests, against the last build.
pytest: | $(ENVS)/dev/dependencies
	test -f $(ENVS)/dev/ready || $(MAKE) $(ENVS)/dev/ready
	$(call PYTEST,dev)

lint: $(ENVS)/dev/dependencies
	$(DEV)/ruff check
	$(DEV)/ruff format --check
	$(DEV)/mypy
	PYTHONPATH=python $(DEV)/lint-imports --no-cache
	cargo fmt --check
	PYO3_PYTHON="$(CURDIR)/$(DEV)/python" cargo clippy --locked --all-targets --features python -- -D warnings

docs: $(ENVS)/dev/ready
	$(DEV)/sphinx-build --quiet --fresh-env --fail-on-warning docs build/docs

bench: $(ENVS)/bench/ready $(ENVS)/peers/ready
	$(ENVS)/bench/bin/pytest benches $(ARGS)
	$(ENVS)/peers/bin/pytest benches/test_boosters.py benches/test_start.py

# The tests that measure time run alone.
soak: TIMED := tests/robustness/test_interrupts.py tests/robustness/test_scaling.py
soak: $(ENVS)/soak/ready
	$(ENVS)/soak/bin/pytest -m soak $(TIMED)
	$(QUIET_THREADS) $(ENVS)/soak/bin/pytest -m soak -n 2 $(addprefix --ignore=,$(TIMED)) $(ARGS)

# Packed anew, since the README is in the wheel but is not among the sources.
wheel:
	$(MAKE) --what-if=Cargo.toml build/wheel
	$(TOOLS)/python scripts/runtime_wheel.py dist/fastvote-*.whl
	rm -f dist/*.tar.gz
	$(MATURIN) sdist --out dist

# The wheel, the sdist and the last commit, each in a clean environment of each interpreter.
installs: wheel $(ENVS)/dev/ready $(ENVS)/oldest/ready
	FASTVOTE_PYTHONS="$(PYTHONS)" FASTVOTE_OLDEST="$(CURDIR)/$(ENVS)/oldest/bin/python" $(DEV)/pytest -m install -v $(ARGS)

# The tests, on the lowest version that pyproject.toml allows of each dependency.
oldest: $(ENVS)/oldest/ready
	$(call PYTEST,oldest)

# Whether `make test` can start on the newest interpreter, where the resolver picks other versions.
collect: $(ENVS)/collect/ready
	$(ENVS)/collect/bin/pytest --collect-only --quiet --quiet

# The fuzzers of damaged models and files, on a build with the Rust's debug assertions and overflow checks.
assertions: $(ENVS)/dev/dependencies
	rm -rf build/debug
	$(MATURIN) build --locked --interpreter $(TOOLS)/python --out build/debug
	$(UV) pip install --python $(ENVS)/dev --no-deps --target build/debug/site build/debug/*.whl
	PYTHONPATH="$(CURDIR)/build/debug/site" $(DEV)/pytest -m assertions tests/robustness/test_damaged_*.py $(ARGS)

# The release build's kernels and native members under memcheck. Needs valgrind.
valgrind: $(ENVS)/dev/ready
	$(DEV)/pytest -m valgrind tests/robustness/test_damaged_*.py $(ARGS)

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
		--resolution lowest-direct --only-binary :all: --output-file $@

# Each library is looked up alone, so that none holds another back.
build/newest.txt: $(TOOLS)/maturin
	rm -f $@
	$(UV) pip compile --python $(TOOLS)/python pyproject.toml --group test --group export --no-deps --no-strip-extras --output-file $@

NEEDS_dev := --group dev --overrides build/newest.txt
NEEDS_collect := $(NEEDS_dev)
NEEDS_soak := --group soak
NEEDS_bench := --group bench
NEEDS_peers := --group peers
NEEDS_oldest := --group oldest --constraints build/oldest.txt
$(ENVS)/oldest/dependencies: build/oldest.txt
$(ENVS)/dev/dependencies $(ENVS)/collect/dependencies: build/newest.txt
$(ENVS)/collect/dependencies: INTERPRETER = $(NEWEST)
INTERPRETER = $(TOOLS)/python

$(ENVS)/%/dependencies: $(TOOLS)/maturin
	$(UV) venv --clear --python $(INTERPRETER) $(@D)
	$(UV) pip install --python $(@D) --requirements pyproject.toml $(NEEDS_$*)
	touch $@

$(ENVS)/%/ready: $(ENVS)/%/dependencies build/wheel
	$(UV) pip install --python $(@D) --no-deps --reinstall dist/fastvote-*.whl
	touch $@

include platforms.mk
