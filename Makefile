# Each target installs what it lacks. docs/install.md describes them and these variables.
BUILD ?= build
VENV ?= .venv
JOBS ?= $(shell nproc)
ARGS ?=

BIN := $(abspath $(VENV))/bin
PEERS_PYTHON ?= $(BIN)/python
TOOLS := $(VENV)/has-tools
PEERS := $(if $(filter file,$(origin PEERS_PYTHON)),$(VENV)/has-peers)
CPP_FILES := $(shell find include src cli python examples tests -name '*.cpp' -o -name '*.h')

export PTXAS ?= $(BIN)/ptxas
export PYTHONPATH := $(abspath $(BUILD))/python
STRICT := SAMEBITS_DEBUG=strict

.PHONY: demo all module test check lint format bench test-models sweep configure
.NOTPARALLEL:

demo:
	@tools/install.sh build
	@tools/install.sh webgpu $(BUILD) || echo "Going on without WebGPU."
	cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING
	cmake --build $(BUILD) -j $(JOBS) --target samebits_cli
	$(BUILD)/samebits demo $(ARGS)

configure: $(TOOLS)
	cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING \
	  -DSAMEBITS_TESTS=ON -DSAMEBITS_PYTHON=ON -DPython_EXECUTABLE=$(BIN)/python

all: configure
	cmake --build $(BUILD) -j $(JOBS)

test: check lint

check: all
	@tools/install.sh webgpu $(BUILD)
	$(STRICT) ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --no-tests=error
	$(STRICT) $(BIN)/python -m pytest -q $(ARGS)

# The largest files start first, so that no core idles at the end.
lint: configure
	@$(BIN)/clang-format --dry-run -Werror $(CPP_FILES)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	PYTHONPATH= $(BIN)/mypy
	@ls -S $(filter %.cpp,$(CPP_FILES)) | xargs -P $(JOBS) -n 1 $(BIN)/clang-tidy -p $(BUILD) --quiet

format: $(TOOLS)
	@$(BIN)/clang-format -i $(CPP_FILES)
	$(BIN)/ruff format .

module: configure
	cmake --build $(BUILD) -j $(JOBS) --target python_package

bench: module $(PEERS)
	$(PEERS_PYTHON) bench/run.py $(ARGS)

test-models: module $(PEERS)
	$(STRICT) $(PEERS_PYTHON) -m pytest -q tests/models $(ARGS)

sweep: module
	$(STRICT) $(BIN)/python tests/python/programs.py --count 50000 $(ARGS)

$(TOOLS): tools/install.sh tools/requirements.txt
	tools/install.sh test $(VENV)
	@touch $@

$(VENV)/has-peers: $(TOOLS) tools/requirements-peers.txt
	tools/install.sh peers $(VENV)
	@touch $@
