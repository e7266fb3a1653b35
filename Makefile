# Each target installs what it lacks. docs/install.md describes them and these variables.
BUILD ?= build
VENV ?= .venv
JOBS ?= $(shell nproc)
ARGS ?=

BIN := $(abspath $(VENV))/bin
PEERS_PYTHON ?= $(BIN)/python
TOOLS := $(VENV)/has-tools
PEERS := $(if $(filter file,$(origin PEERS_PYTHON)),$(VENV)/has-peers)
CPP_FILES := $(shell find bench include src cli python examples tests -name '*.cpp' -o -name '*.h')

export PTXAS ?= $(BIN)/ptxas
export SAMEBITS_Z3 ?= $(BIN)/z3
export PYTHONPATH := $(abspath $(BUILD))/python
STRICT := SAMEBITS_DEBUG=strict
CTEST := $(STRICT) ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --no-tests=error
PYTEST := $(STRICT) $(BIN)/python -m pytest -q -p no:cacheprovider

.PHONY: run-webgpu-tests run-other-tests run-linters
.PHONY: demo all module test check lint format bench test-models sweep accuracy proofs configure
.PHONY: overhead fuzz tsan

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

# The tests on WebGPU take the longest and use one core, so the rest runs beside them.
test: all
	@tools/install.sh webgpu $(BUILD)
	@$(MAKE) --no-print-directory -j $(JOBS) --output-sync run-webgpu-tests run-other-tests run-linters

check: all
	@tools/install.sh webgpu $(BUILD)
	$(CTEST)
	$(PYTEST) $(ARGS)

lint: configure
	@$(MAKE) --no-print-directory run-linters

# The browser's tests share one long visit, so they stay together.
ON_WEBGPU := webgpu and not test_browser
run-webgpu-tests:
	$(PYTEST) -k '$(ON_WEBGPU)'

run-other-tests:
	$(CTEST)
	$(PYTEST) -k 'not ($(ON_WEBGPU))'

# The largest files start first, so that no core idles at the end.
run-linters:
	@$(BIN)/clang-format --dry-run -Werror $(CPP_FILES)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	PYTHONPATH= $(BIN)/mypy
	@mkdir -p $(BUILD)/lint
	@sed -E 's/ -fno-gnu-unique| -Winvalid-pch -include [^ ]*//g' $(BUILD)/compile_commands.json \
	  > $(BUILD)/lint/compile_commands.json
	@ls -S $(filter %.cpp,$(CPP_FILES)) | xargs -P $(JOBS) -n 1 $(BIN)/clang-tidy -p $(BUILD)/lint --quiet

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

accuracy: configure
	cmake --build $(BUILD) -j $(JOBS) --target accuracy
	$(BUILD)/tests/accuracy $(ARGS)

proofs: configure
	cmake --build $(BUILD) -j $(JOBS) --target samebits_cli
	$(BUILD)/samebits prove --lemmas --slow
	$(BUILD)/samebits prove --count 100

overhead: module
	cmake --build $(BUILD) -j $(JOBS) --target samebits_cli overhead
	$(BIN)/python bench/overhead.py $(BUILD)

# Each parser gets SECONDS of libFuzzer, under ASan and UBSan.
SECONDS ?= 600
PARSERS ?= artifact text npy safetensors onnx onnx_importer
fuzz: module
	tools/install.sh fuzz
	cmake -S . -B $(BUILD)/fuzz -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++-22 \
	  -DSAMEBITS_TESTS=ON -DSAMEBITS_SANITIZE=fuzzer-no-link,address,undefined
	cmake --build $(BUILD)/fuzz -j $(JOBS) --target fuzz
	$(BIN)/python tests/fuzz/seeds.py $(BUILD)/fuzz/corpus
	cd $(BUILD)/fuzz && echo $(PARSERS) | tr ' ' '\n' | xargs -P $(JOBS) -I % env PARSER=% \
	  tests/fuzz -max_total_time=$(SECONDS) -timeout=25 -verbosity=0 -print_final_stats=1 corpus/%

# TSan cannot follow a child that starts threads after a fork.
THREADED := '*Thread*:-*AfterFork*:*AChildOf*'
tsan: $(TOOLS)
	tools/install.sh fuzz
	cmake -S . -B $(BUILD)/tsan -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++-22 \
	  -DSAMEBITS_TESTS=ON -DSAMEBITS_SANITIZE=thread
	cmake --build $(BUILD)/tsan -j $(JOBS) --target test_runtime test_cpu
	$(STRICT) $(BUILD)/tsan/tests/test_runtime --gtest_filter=$(THREADED)
	$(STRICT) $(BUILD)/tsan/tests/test_cpu --gtest_filter=$(THREADED)

$(TOOLS): tools/install.sh tools/requirements.txt
	tools/install.sh test $(VENV)
	@touch $@

$(VENV)/has-peers: $(TOOLS) tools/requirements-peers.txt
	tools/install.sh peers $(VENV)
	@touch $@
