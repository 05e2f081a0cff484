# Every target sets up what it needs in .venv. The machine needs Rust, Python 3.12 and make.
PYTHON ?= python3.12
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export VIRTUAL_ENV := $(CURDIR)/.venv
export ALLUVION_CARGO_PROFILE := release
export MATURIN_NO_MISSING_BUILD_BACKEND_WARNING := 1
export PYO3_PYTHON := $(BIN)/python

TEST_PACKAGES := chromium clinfo ocl-icd-opencl-dev g++ iverilog tcl libxrt-dev mlir-22-tools
BENCH_PACKAGES := g++ libsystemc-dev ocl-icd-opencl-dev time

# The oldest and the newest Python that we accept, and the tests of what differs between versions.
OTHER_PYTHONS ?= 3.11 3.15
VERSION_TESTS := tests/language/test_arguments.py tests/language/test_errors.py \
	tests/robustness/test_python_meaning.py tests/robustness/test_sources.py \
	tests/robustness/test_processes.py tests/search/test_results.py \
	tests/text/test_command_line.py tests/dataflow/test_errors.py

.PHONY: build demo test test-pythons test-intel test-models lint format bench fit-part record-hardware check-install check-math soak fuzz report-picture autodiscovery-samples

.venv/base: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	pip install --quiet 'pip>=25.1' 'maturin>=1.9,<2'
	touch $@

# One of the dependency groups in pyproject.toml.
.venv/group-%: .venv/base
	pip install --quiet --group $*
	touch $@

.venv/pytorch: .venv/base tools/cpu-pytorch
	tools/cpu-pytorch
	touch $@

build: .venv/base
	python tools/build_backend.py
	maturin develop --release --quiet --features tuning

demo: build
	tools/system-packages g++
	python examples/bitcast.py
	python examples/systolic.py

test: build .venv/group-test .venv/pytorch test-pythons
	tools/system-packages $(TEST_PACKAGES)
	cargo test --release --workspace --exclude alluvion-python --quiet
	pytest --quiet --numprocesses 2

# Downloads each of those Pythons from conda-forge, once.
test-pythons: build .venv/group-test
	tools/system-packages g++ iverilog
	for version in $(OTHER_PYTHONS); do \
		python -m tools.other_python $$version --quiet $(VERSION_TESTS) || exit; \
	done

# Downloads Intel's compiler and FPGA emulator (2.9 GB) with micromamba.
test-intel: build .venv/group-test
	tools/with-intel-emulator pytest --quiet tests/hls/intel_emulator.py

# Downloads two pretrained models (400 MB) from Hugging Face.
test-models: build .venv/group-test .venv/pytorch
	pip install --quiet --group models
	pytest --quiet --capture no tests/pytorch/pretrained.py

lint: build .venv/group-lint .venv/group-test
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --quiet -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --workspace --no-deps --document-private-items --quiet
	ruff check .
	ruff format --check .
	mypy
	stubtest alluvion._native --concise --allowlist tools/stub-exceptions.txt

format: .venv/group-lint
	cargo fmt --all
	ruff check --fix --select I .
	ruff format .

# `make bench SUITES="calls polybench"` runs only those.
bench: build .venv/group-bench .venv/group-test .venv/pytorch
	tools/system-packages $(BENCH_PACKAGES)
	python -m benchmarks $(SUITES)

# Fits a file in crates/rtl/parts to Yosys and nextpnr again.
fit-part: build .venv/group-test
	python -m benchmarks.fit_part $(FAMILY)

# Run it before a change and after: the second run is compared with the first. `TOOLS=` leaves out the slow part.
TOOLS ?= --simulate --synthesize
RECORDS := target/hardware-records
RECORD := python -m benchmarks.record_hardware
record-hardware: build .venv/group-test
	test -e $(RECORDS)/options.json || $(RECORD) designs $(RECORDS)
	$(RECORD) record $(RECORDS) $(RECORDS)/after.json $(TOOLS)
	test -e $(RECORDS)/before.json || cp $(RECORDS)/after.json $(RECORDS)/before.json
	$(RECORD) compare $(RECORDS)/before.json $(RECORDS)/after.json

# Every float32 in each math function of one argument. `FUNCTIONS="exp log"` checks only those.
check-math: build .venv/group-test
	python -m tests.formats.every_float $(FUNCTIONS)

ITEMS ?= 1000000000
soak: build .venv/group-test
	ALLUVION_SOAK_ITEMS=$(ITEMS) pytest --quiet --timeout 0 tests/runtime/test_hosts.py::test_soak

# `make fuzz FUZZ_SECONDS=600 FIRST_SEED=100000` goes further.
FUZZ_SECONDS ?= 120
FIRST_SEED ?= 0
fuzz: build .venv/group-test
	python -m tests.fuzz text --seconds $(FUZZ_SECONDS) --first $(FIRST_SEED)
	python -m tests.fuzz saved --seconds $(FUZZ_SECONDS) --first $(FIRST_SEED)
	ALLUVION_FUZZ_SCALE=$(FUZZ_SECONDS) cargo test --release --quiet --package alluvion-board --test discovery

report-picture: build .venv/group-test
	tools/system-packages chromium
	python -m tools.report_picture

autodiscovery-samples:
	$(if $(FILE),,$(error name the samples, as in `make autodiscovery-samples FILE=samples.json`))
	cargo run --quiet --package alluvion-board --example samples -- '$(FILE)'

PYTHONS ?= python3.11 python3.12
check-install: .venv/base
	tools/check-install $(PYTHONS)
