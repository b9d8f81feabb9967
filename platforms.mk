# Other platforms, from Linux on x86-64. Needs micromamba; `make arm` also needs Debian's
# qemu-user-static and gcc-aarch64-linux-gnu, which brings the C library for Arm.

CROSS := $(CURDIR)/build/cross
ARM := aarch64-unknown-linux-gnu
MAC := aarch64-apple-darwin
WINDOWS := x86_64-pc-windows-msvc
# A standard library works only with the compiler of its own version, and this is conda-forge's newest for Arm.
CROSS_RUST := $(addsuffix =1.94.0,rust $(addprefix rust-std-,$(ARM) $(MAC) $(WINDOWS)))
# That compiler has `if let` guards only as an unstable feature.
GUARDS := -Zcrate-attr=feature(if_let_guard)
WITH_CROSS := PATH="$(CROSS)/rust/bin:$(CURDIR)/$(TOOLS):$$PATH" CARGO_TARGET_DIR="$(CROSS)/target" \
	RUSTC_BOOTSTRAP=1 RUSTFLAGS="$(GUARDS)"
CONDA := micromamba create --yes --quiet --override-channels --channel conda-forge
ARM_TESTS ?= $(patsubst %,tests/arrays/test_%.py,rules_are_exact rule_laws label_votes rank_and_geometric) \
	$(patsubst %,tests/importers/test_%.py,native_families other_families native_traps sparse_input native_steps random_tables text number_steps) \
	tests/runtime/test_compiled_files.py::test_the_stored_files_give_their_answers_under_every_instruction_set

.PHONY: arm platforms

# A manylinux wheel for Arm, and the tests of the rules, the families and the steps under emulation.
arm: $(CROSS)/arm/ready $(CROSS)/rust/ready
	rm -f $(CROSS)/wheels/*linux*.whl
	$(WITH_CROSS) maturin build --release --locked --ignore-rust-version --zig --compatibility manylinux2014 --target $(ARM) \
		--out $(CROSS)/wheels
	$(ARM_INSTALL) --no-deps --reinstall $(CROSS)/wheels/*linux*.whl
	$(QUIET_THREADS) OPENBLAS_NUM_THREADS=1 $(CROSS)/arm/bin/emulated -m pytest -n 2 $(ARM_TESTS) $(ARGS)

# Clippy for all three, and the wheel for macOS. Nothing is run.
platforms: $(CROSS)/rust/ready $(CROSS)/CoreFoundation.framework/CoreFoundation.tbd
	for target in $(ARM) $(MAC) $(WINDOWS); do $(WITH_CROSS) PYO3_NO_PYTHON=1 \
		cargo clippy --locked --ignore-rust-version --all-targets --features python --target $$target -- -D warnings || exit; done
	$(WITH_CROSS) RUSTFLAGS="$(GUARDS) -L framework=$(CROSS)" maturin build --release --locked --ignore-rust-version --zig --target $(MAC) \
		--out $(CROSS)/wheels

# Arrow's crate names this framework for time zones, which are never used. An empty one spares Apple's SDK.
$(CROSS)/%.framework/CoreFoundation.tbd:
	mkdir -p $(@D)
	printf -- '--- !tapi-tbd\ntbd-version: 4\ntargets: [ arm64-macos ]\ninstall-name: %s\n...\n' \
		/System/Library/Frameworks/$*.framework/Versions/A/$* > $@

$(CROSS)/rust/ready: | $(TOOLS)/maturin
	$(CONDA) --prefix $(@D) $(CROSS_RUST)
	touch $@

ARM_INSTALL := $(UV) pip install --python $(TOOLS)/python --python-version 3.14 --compile-bytecode \
	--python-platform aarch64-manylinux_2_28 --target $(CROSS)/arm/lib/python3.14/site-packages

# `emulated` gives the interpreter its own path as a name, so that child processes are emulated too.
$(CROSS)/arm/ready: $(TOOLS)/maturin
	$(CONDA) --prefix $(@D) --platform linux-aarch64 python=3.14 libgomp libstdcxx
	printf '#!/bin/sh\nexec qemu-aarch64-static -cpu neoverse-n1 -L /usr/aarch64-linux-gnu -0 "$$0" %s "$$@"\n' \
		$(@D)/bin/python3.14 > $(@D)/bin/emulated
	chmod +x $(@D)/bin/emulated
	$(ARM_INSTALL) --requirements pyproject.toml --group test
	touch $@
