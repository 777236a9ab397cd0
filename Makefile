# A thin front for CMake. Each target first installs what the machine lacks, and says so;
# TEGULA_NO_INSTALL=1 turns that off.

BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
MODELS ?= $(BUILD)/models

needs = build $(if $(filter test bench %packages,$(MAKECMDGOALS)),python test)
build_targets = cmake --build $(BUILD) --parallel $(JOBS) --target

.PHONY: all demo test bench model chat serve qwen-static install packages test-packages test-arm tileiras clean configure

all: tileiras
	@$(build_targets) all

demo: tileiras
	@$(build_targets) demo
	@$(BUILD)/bin/demo

# A Python that is not the system's does not see the system's NumPy, and gets one in the build folder.
test: all
	@test -n "$$TEGULA_NO_INSTALL" || PYTHONPATH=$(BUILD)/python python3 -c 'import numpy' 2>/dev/null || \
	    { echo "Installing NumPy in $(BUILD)/python"; python3 -m pip install -q --target $(BUILD)/python numpy; } || true
	@scripts/run-tests $(BUILD) --parallel $(JOBS)

bench: tileiras
	@$(build_targets) all
	@$(BUILD)/bin/bench_kernels
	@bench/same-code $(BUILD)/bin/tegula || test $$? = 77
	@$(BUILD)/bin/bench_launch || test $$? = 77
	@PYTHONPATH=$(BUILD)/python:$$PYTHONPATH python3 bench/compare --out $(BUILD)/bench || test $$? = 77

model: tileiras
	@$(build_targets) tegula-qwen
	@scripts/install-packages fetch
	@scripts/fetch-model '$(MODEL)' '$(MODELS)/$(MODEL)' $(BUILD)/bin/tegula-qwen $(filter --raw,$(ARGS))

chat: model
	@$(BUILD)/bin/tegula-qwen --model '$(MODELS)/$(MODEL)' $(ARGS)

serve: model
	@exec $(BUILD)/bin/tegula-qwen --model '$(MODELS)/$(MODEL)' --name '$(MODEL)' --serve $(ARGS)

qwen-static: tileiras
	@$(build_targets) tegula-qwen-static

install: configure
	@$(build_targets) tegula_installed
	@cmake --install $(BUILD) $(if $(PREFIX),--prefix '$(PREFIX)')

# An archive, a .deb and a wheel, in $(BUILD)/packages.
packages: configure
	@$(build_targets) tegula_installed
	@scripts/install-packages pip deb
	@cpack --config $(BUILD)/CPackConfig.cmake
	@python3 -m pip wheel --quiet --no-deps --wheel-dir $(BUILD)/packages .

test-packages: packages
	@scripts/install-packages user
	@bash tests/package/every_route.sh $(abspath $(BUILD)) $(CC)

test-arm:
	@scripts/test-arm $(BUILD)-arm $(JOBS)

clean:
	rm -rf $(BUILD)

configure:
	@CMAKE_FLAGS='$(CMAKE_FLAGS)' scripts/install-packages $(needs)
	@test -e $(BUILD)/CMakeCache.txt || ! command -v ninja >/dev/null || export CMAKE_GENERATOR=Ninja; \
	    cmake -S . -B $(BUILD) --log-level=NOTICE $(CMAKE_FLAGS)

# The command is built first, as it knows whether there is a usable assembler.
tileiras: configure
	@$(build_targets) tegula_command
	@scripts/ensure-tileiras $(BUILD)/bin/tegula
