# A thin front for CMake. Each target first installs what the machine lacks, and says so;
# TEGULA_NO_INSTALL=1 turns that off.

BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
MODELS ?= $(BUILD)/models

needs = build $(if $(filter test bench,$(MAKECMDGOALS)),python)
build_targets = cmake --build $(BUILD) --parallel $(JOBS) --target

.PHONY: all demo test bench chat qwen-static install tileiras clean configure

all: tileiras
	@$(build_targets) all

demo: tileiras
	@$(build_targets) demo
	@$(BUILD)/bin/demo

test: all
	@scripts/run-tests $(BUILD) --parallel $(JOBS)

bench: tileiras
	@$(build_targets) all
	@$(BUILD)/bin/bench_kernels
	@bench/same-code $(BUILD)/bin/tegula || test $$? = 77
	@$(BUILD)/bin/bench_launch || test $$? = 77
	@PYTHONPATH=$(BUILD)/python:$$PYTHONPATH python3 bench/compare --out $(BUILD)/bench || test $$? = 77

chat: tileiras
	@$(build_targets) tegula-qwen
	@scripts/install-packages fetch
	@scripts/fetch-model '$(MODEL)' '$(MODELS)/$(MODEL)'
	@$(BUILD)/bin/tegula-qwen --model '$(MODELS)/$(MODEL)' $(ARGS)

qwen-static: tileiras
	@$(build_targets) tegula-qwen-static

install: tileiras
	@$(build_targets) tegula tegula_kernels
	@cmake --install $(BUILD) $(if $(PREFIX),--prefix $(PREFIX))

clean:
	rm -rf $(BUILD)

configure:
	@CMAKE_FLAGS='$(CMAKE_FLAGS)' scripts/install-packages $(needs)
	@test -e $(BUILD)/CMakeCache.txt || ! command -v ninja >/dev/null || export CMAKE_GENERATOR=Ninja; \
	    cmake -S . -B $(BUILD) --log-level=NOTICE $(CMAKE_FLAGS)

# The command is built first, as it knows whether there is a usable assembler.
tileiras: configure
	@$(build_targets) tegula_command
	@scripts/install-tileiras $(BUILD)/bin/tegula
