# Each goal sets up what it needs: system packages, .venv and folders under build/.
PYTHON ?= python3
JOBS ?= $(shell nproc)
WHEEL ?= $(wildcard dist/frit-*.whl)
FUZZERS ?= compile onnx frit npy
FUZZ_SECONDS ?= 3600
VENV := .venv
PIP := $(VENV)/bin/pip install --quiet
EXAMPLES := $(basename $(wildcard examples/*.c))
C_FOLDERS := include src cli cmake python packages examples tests bench
C_FILES = $(shell find $(C_FOLDERS) -name '*.[ch]' -o -name '*.cpp')
WHEEL_SOURCES := CMakeLists.txt pyproject.toml \
    $(shell find cmake include src cli python packages -name __pycache__ -prune -o -print)

export PYTHON
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: help setup demo similarity examples wheel test lint docs format bench run-bench generate \
    run-generate test-models run-test-models test-emulated test-simulated gpu-check clean
.PHONY: test-faults test-fuzz fuzz test-soak test-threads test-ray

help:
	@echo "make setup   install the system packages that a build needs"
	@echo "make demo    run a real model"
	@echo "make wheel   put an sdist and a self-contained wheel in dist/"
	@echo "make test    run the C tests, plain and sanitized, and the Python tests"
	@echo "make test-emulated  run tests on Arm and older x86 processors, under qemu"
	@echo "make test-simulated  run tests on a simulated GPU"
	@echo "make test-ray  run the examples for Ray on a local cluster"
	@echo "make test-fuzz  run each fuzzer briefly, from a fixed seed"
	@echo "make fuzz    run each fuzzer for an hour; FUZZ_SECONDS= and FUZZERS= change that"
	@echo "make test-soak  a million runs on eight threads, and a thousand compilations"
	@echo "make test-threads  run the tests of threads under ThreadSanitizer"
	@echo "make test-faults  fail each allocation and write in turn, under the sanitizers"
	@echo "make gpu-check  check the wheel in dist/ on this machine's GPU; PART= chooses parts"
	@echo "make test-models  check real models against their sources (downloads 2 GB)"
	@echo "make lint    run the formatters' checks, the linters and the type checker"
	@echo "make docs    write the page of operators and the chart of speed"
	@echo "make format  format the C and Python code"
	@echo "make bench   time Frit beside its peers; ARGS=--help lists the options"
	@echo "make clean   remove build/, dist/ and $(VENV)"

setup:
	@tools/setup

demo: setup
	@if $(PYTHON) tools/reach_model.py; then $(MAKE) similarity; \
	else echo "Running the C examples instead."; $(MAKE) examples; fi

similarity: $(VENV)/has-frit $(VENV)/has-demo
	@$(VENV)/bin/python examples/similarity.py

examples: setup
	$(call build,examples,-DFRIT_TESTS=OFF)
	@cd build/examples && for example in $(EXAMPLES); do echo "== $$example"; $$example || exit; done

# Always afresh, since the sdist holds more than the wheel's sources.
wheel:
	@rm -f dist/.built
	@$(MAKE) dist/.built
	@ls -lh dist/frit-*

test: $(VENV)/has-frit $(VENV)/has-test
	@tools/setup test mpi
	$(call build,test)
	ctest --test-dir build/test --parallel $(JOBS) --output-on-failure --no-tests=error
	$(call build,sanitize,-DFRIT_SANITIZE=ON)
	ctest --test-dir build/sanitize --parallel $(JOBS) --output-on-failure --no-tests=error
	env -u PYTHONPATH $(VENV)/bin/pytest -q -n $(JOBS) --dist worksteal tests/python tests/wheel
	@$(MAKE) test-emulated test-simulated test-ray
	@$(MAKE) test-fuzz

test-ray: $(VENV)/has-frit $(VENV)/has-ray
	env -u PYTHONPATH $(VENV)/bin/pytest -q tests/ray

test-faults:
	@tools/setup test
	$(call build,sanitize,-DFRIT_SANITIZE=ON)
	build/sanitize/tests/c/test_faults $(or $(ARGS),1000000)

test-emulated: $(VENV)/has-frit $(VENV)/has-test
	@tools/setup emulated
	for kind in aarch64 x86_64; do \
	    cmake -S tests/emulated -B build/emulated-$$kind -G Ninja --log-level=WARNING \
	        --toolchain $(CURDIR)/cmake/cross.cmake -DCMAKE_SYSTEM_PROCESSOR=$$kind && \
	    cmake --build build/emulated-$$kind || exit; done
	env -u PYTHONPATH tests/emulated/run $(VENV)/bin/pytest $(ARGS)

test-simulated: $(VENV)/has-frit $(VENV)/has-test
	@tools/setup mpi
	cmake -S tests/gpu/simulator -B build/simulated/simulator -G Ninja --log-level=WARNING
	cmake --build build/simulated/simulator
	env -u PYTHONPATH FRIT_TEST_DEVICE=simulated FRIT_SIMULATOR=build/simulated/simulator \
	    $(VENV)/bin/python tests/gpu/check.py --jobs $(JOBS) --seconds 0 --test-seconds 600 \
	    $(addprefix --part ,$(or $(PART),sample)) $(ARGS)

test-fuzz:
	@$(MAKE) fuzz FUZZ_SECONDS=

fuzz: $(VENV)/has-frit $(VENV)/has-test
	@tools/setup fuzz
	CC=clang-19 CXX=clang++-19 cmake -S . -B build/fuzz -G Ninja --log-level=WARNING \
	    -DFRIT_FUZZ=ON -DFRIT_SANITIZE=ON -DFRIT_TESTS=OFF \
	    -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS='-O1 -gline-tables-only'
	cmake --build build/fuzz --target fuzzers
	rm -rf build/fuzz/seeds
	PYTHONPATH=.:tests/python $(VENV)/bin/python tests/fuzz/seeds.py build/fuzz/seeds
	@printf '%s\n' $(FUZZERS) | xargs -P $(JOBS) -I % tests/fuzz/run build/fuzz % $(FUZZ_SECONDS)

test-soak:
	@tools/setup test
	$(call build,test) --target test_soak
	cd build/test && FRIT_CACHE_DIR=/dev/null tests/c/test_soak 1000000 1000

THREAD_TESTS := test_soak test_working_memory test_jobs test_variables test_run

test-threads:
	@tools/setup test
	$(call build,threads,-DFRIT_SANITIZE_THREADS=ON) --target $(THREAD_TESTS)
	cd build/threads && for test in $(THREAD_TESTS); do \
	    TSAN_OPTIONS=suppressions=$(CURDIR)/tests/c/threads.supp \
	    FRIT_CACHE_DIR=/dev/null tests/c/$$test || exit; done

# It builds nothing and fetches nothing, since a machine with a GPU may be able to do neither.
gpu-check:
	@test -n "$(WHEEL)" || { echo "Run 'make wheel' first, here or elsewhere, or give WHEEL="; exit 1; }
	@rm -rf build/gpu-wheel
	@$(PYTHON) -m pip install --quiet --no-index --no-deps --target build/gpu-wheel $(WHEEL)
	@ln -s "$$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/nvidia" build/gpu-wheel
	@PYTHONPATH=$(CURDIR)/build/gpu-wheel$${PYTHONPATH:+:$$PYTHONPATH} \
	    $(PYTHON) tests/gpu/check.py $(addprefix --part ,$(PART)) $(ARGS)

lint: $(VENV)/has-lint
	@tools/setup test mpi lint
	clang-format-19 --dry-run -Werror $(C_FILES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	$(VENV)/bin/python tools/check_includes.py
	c++ -std=c++17 -Wall -Wextra -Wpedantic -Werror -fsyntax-only -Iinclude -x c++ include/frit/*.h
	$(call build,lint,-DFRIT_WERROR=ON -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python)
	@echo clang-tidy-19
	@printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P $(JOBS) -n 4 \
	    clang-tidy-19 --quiet -p build/lint --extra-arg=-fno-caret-diagnostics

docs: $(VENV)/has-frit
	$(VENV)/bin/python tools/operator_page.py > docs/operators.md
	$(VENV)/bin/python tools/speed_chart.py > docs/speed.svg

format: $(VENV)/has-lint
	@tools/setup lint
	clang-format-19 -i $(C_FILES)
	$(VENV)/bin/ruff format

# In an environment of its own, since transformers needs an older tokenizers than the demo does.
bench generate test-models:
	@$(MAKE) run-$@ VENV=$(VENV)/bench

run-bench: $(VENV)/has-frit $(VENV)/has-bench
	$(VENV)/bin/python -m bench $(ARGS)

run-generate: $(VENV)/has-frit $(VENV)/has-bench
	@$(VENV)/bin/python -m examples.generate $(ARGS)

run-test-models: $(VENV)/has-frit $(VENV)/has-models
	env -u PYTHONPATH $(VENV)/bin/python -m pytest -q tests/models $(ARGS)

clean:
	rm -rf build dist $(VENV)

# $(call build,FOLDER,CMAKE_OPTIONS)
build = cmake -S . -B build/$(1) -G Ninja --log-level=WARNING $(2) && cmake --build build/$(1)

# Dependency groups need pip 25.1.
$(VENV)/has-pip: | setup
	$(PYTHON) -m venv $(VENV)
	$(PIP) 'pip>=25.1'
	@touch $@

# The wheel is built from the sdist, to prove that complete. auditwheel sets its platform tag.
dist/.built: $(WHEEL_SOURCES) | $(VENV)/has-packaging
	@echo "Building Frit, which takes a minute or two"
	@rm -rf build/wheel dist/frit-* && mkdir -p build/wheel
	@PATH="$(abspath $(VENV))/bin:$$PATH" && \
	{ python -m build --outdir build/wheel && auditwheel repair -w dist build/wheel/*.whl; } \
	    > build/wheel/log 2>&1 || { cat build/wheel/log; exit 1; }
	@mv build/wheel/*.tar.gz dist
	@touch $@

# pip would keep an installed wheel of the same version.
$(VENV)/has-frit: dist/.built | $(VENV)/has-pip
	$(PIP) --force-reinstall --no-deps dist/frit-*.whl
	$(PIP) dist/frit-*.whl
	@touch $@

$(VENV)/has-%: pyproject.toml | $(VENV)/has-pip
	$(PIP) --group $*
	@touch $@
