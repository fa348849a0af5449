# A front door to Meson. Plain `make` only builds; the other targets install what they lack.
BUILD ?= build
MESON_FLAGS ?=
PYTEST_FLAGS ?=
# More than there are cores, since many tests mostly wait.
TEST_WORKERS ?= 10
PYTHON ?= /usr/bin/python3
# Whether `make dist` also builds for Arm. An Arm machine builds only its own packages.
CROSS ?= $(if $(filter x86_64,$(shell uname -m)),yes)

.PHONY: all run with-tests with-sanitizers with-fuzzers test test-sanitized test-qemu test-systemd test-cluster test-dist test-arm test-gpu test-all lint portable portable-arm dist fuzz bench docs kernels clean

all:
	@tools/setup.sh --check build
	@test -f $(BUILD)/build.ninja || meson setup $(BUILD) $(MESON_FLAGS)
	@ninja -C $(BUILD)

# The examples show faults, for which gpuwhy exits with 1.
EXAMPLE = $(BUILD)/gpuwhy explain --dir examples/simulated-power-cut
run:
	@tools/setup.sh build
	@$(MAKE) --no-print-directory all
	$(EXAMPLE) || test $$? = 1
	$(EXAMPLE) --format html >$(BUILD)/power-cut.html || test $$? = 1
	@echo "Its page is file://$(abspath $(BUILD))/power-cut.html"

with-tests: all
	@grep -qs '^tests = true' $(BUILD)/meson-private/cmd_line.txt || meson configure $(BUILD) -Dtests=true
	@ninja -C $(BUILD)

test:
	@tools/setup.sh build test
	@$(MAKE) --no-print-directory with-tests
	meson test -C $(BUILD) --print-errorlogs
	@# Compiles the tests once, so that not every worker has to. The run below reports any error.
	@PYTHONDONTWRITEBYTECODE= $(PYTHON) -m pytest --collect-only tests >/dev/null || true
	GPUWHY_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q -n $(TEST_WORKERS) --dist loadgroup $(PYTEST_FLAGS) tests

# The sanitizers' reports need only line numbers.
with-sanitizers:
	@$(MAKE) --no-print-directory with-tests BUILD=build-sanitized \
	    MESON_FLAGS='-Dtests=true -Db_sanitize=address,undefined -Doptimization=1 -Ddebug=false -Dc_args=-g1'

test-sanitized: export ASAN_OPTIONS = abort_on_error=1
test-sanitized: export UBSAN_OPTIONS = halt_on_error=1:abort_on_error=1:print_stacktrace=1
test-sanitized:
	@tools/setup.sh build test
	@$(MAKE) --no-print-directory with-sanitizers
	$(MAKE) test BUILD=build-sanitized TEST_WORKERS=4 PYTEST_FLAGS='-m "not long" $(PYTEST_FLAGS)'

# Real power cuts and crashes. From 100 cuts on, the bound on what a cut loses is asserted too.
GPUWHY_CUTS ?= 3
test-qemu:
	@tools/setup.sh build test qemu
	tools/guest_kernel.sh
	tools/guest_lockup.sh
	@$(MAKE) --no-print-directory with-tests
	GPUWHY_BUILD=$(abspath $(BUILD)) GPUWHY_CUTS=$(GPUWHY_CUTS) $(PYTHON) -m pytest -q tests/qemu

# The .deb, `setup` and NFS, on Debian with systemd in QEMU. It needs root and the git history.
test-systemd:
	@tools/setup.sh build test qemu systemd
	tools/guest_kernel.sh
	tools/systemd_image.sh
	$(MAKE) dist CROSS=
	@$(MAKE) --no-print-directory with-tests
	GPUWHY_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q $(PYTEST_FLAGS) tests/systemd

# A real Prometheus, Slurm and kube-apiserver, on loopback.
test-cluster:
	@tools/setup.sh build test cluster
	tools/cluster.sh
	@$(MAKE) --no-print-directory with-tests
	GPUWHY_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q $(PYTEST_FLAGS) tests/cluster

# Installs what `make dist` built, and the sources, each into a scratch folder.
test-dist: dist
	@tools/setup.sh test-dist
	$(PYTHON) -m pytest -q $(PYTEST_FLAGS) tests/dist

# The Arm binary of `make dist`, under qemu-user. The native build exchanges recordings with it.
test-arm: portable-arm
	@tools/setup.sh test
	@$(MAKE) --no-print-directory with-tests
	PYTHON=$(PYTHON) tools/test_arm.sh $(BUILD) $(PYTEST_FLAGS)

# Needs an otherwise idle NVIDIA GPU, and a PYTHON with PyTorch and pytest.
test-gpu: all
	GPUWHY_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q tests/real_gpu

# One after another, since the cuts are timed.
test-all:
	$(MAKE) test
	$(MAKE) test-sanitized
	$(MAKE) test-dist
	$(if $(CROSS),$(MAKE) test-arm)
	$(MAKE) test-cluster
	$(MAKE) test-systemd
	$(MAKE) test-qemu GPUWHY_CUTS=300 GPUWHY_HOGS=20
	if command -v nvidia-smi >/dev/null; then $(MAKE) test-gpu; else echo "No nvidia-smi, so no test-gpu."; fi

lint:
	@tools/setup.sh build test lint
	tools/lint.sh

portable:
	@tools/setup.sh build portable
	tools/portable.sh

portable-arm:
	@tools/setup.sh build portable arm
	tools/portable.sh --arm

dist: portable $(if $(CROSS),portable-arm)
	@tools/setup.sh dist
	$(PYTHON) packaging/dist.py build-portable dist
	$(if $(CROSS),$(PYTHON) packaging/dist.py build-arm dist/aarch64 build-portable)

FUZZERS = $(patsubst tests/fuzz/%.c,tests/%,$(wildcard tests/fuzz/fuzz_*.c))
with-fuzzers:
	@tools/setup.sh build fuzz
	@test -f build-fuzz/build.ninja || CC=clang meson setup build-fuzz -Dfuzz=true -Db_lundef=false \
	    -Doptimization=1 -Ddebug=false -Db_sanitize=address,undefined \
	    -Dc_args='-fno-sanitize-recover=all -gline-tables-only'
	@ninja -C build-fuzz $(FUZZERS)

# Each parser for FUZZ_SECONDS, or only those in FUZZ_PARSERS.
FUZZ_SECONDS ?= 60
fuzz: with-fuzzers
	tools/fuzz.sh $(FUZZ_SECONDS) $(FUZZ_PARSERS)

bench:
	@tools/setup.sh build test bench
	@$(MAKE) --no-print-directory with-tests
	$(PYTHON) bench/explain.py $(BUILD)/gpuwhy
	$(PYTHON) bench/live.py $(BUILD)/gpuwhy
	GPUWHY_BUILD=$(abspath $(BUILD)) $(PYTHON) bench/record.py $(BUILD)
	$(PYTHON) bench/run.py $(BUILD)
	$(PYTHON) bench/top.py $(BUILD)

docs:
	$(PYTHON) tools/findings_page.py knowledge > docs/findings.md

# The PTX is committed, so that building needs no clang.
kernels:
	$(PYTHON) tools/kernels.py

clean:
	rm -rf build build-* dist
