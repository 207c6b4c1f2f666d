# Needs only Python 3.11 or newer. Everything is installed into .venv.

PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin

.PHONY: help run test emulate references client lowest lint format bench constraints clean
.PRECIOUS: .venv/%.installed

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-12s %s\n", $$1, $$2}' Makefile

run: .venv/base.installed ## Serve on http://127.0.0.1:8000 (ARGS="--port 9000")
	$(BIN)/lossmap serve $(ARGS)

# The workers fill the cores, so idle threads of BLAS and OpenMP must not spin on them.
test: .venv/test.installed ## Run the tests (ARGS="tests/cli -x")
	OPENBLAS_THREAD_TIMEOUT=4 OMP_WAIT_POLICY=passive $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

emulate: .venv/test.installed .venv/emulator.installed ## Run the GPU's tests on an emulated card (ARGS="-k stream")
	$(BIN)/python -m pytest --emulate -m gpu $(ARGS)

references: .venv/references.installed ## Install PyTorch, JAX, Playwright and NVRTC, for the tests marked `references`

client: .venv/test.installed ## Install the light client into .venv/client, and check its size and its calls
	$(BIN)/python -m venv --clear .venv/client
	.venv/client/bin/pip install --constraint constraints.txt ./sdk
	du -sk .venv/client | awk '{ size = $$1 * 1024 / 1e6; print size, "MB"; exit size >= 130 }'
	CLIENT_PYTHON=$(CURDIR)/.venv/client/bin/python $(BIN)/python -m pytest tests/service/test_light_client.py

lowest: $(BIN)/uv ## Run the tests in .venv/lowest, with each dependency at its lower bound (ARGS="tests/cli")
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip compile pyproject.toml --quiet --extra cluster --extra xarray --no-deps \
		--resolution lowest-direct --output-file .venv/lowest/bounds.txt
	$(BIN)/uv pip install --quiet --python .venv/lowest --constraint .venv/lowest/bounds.txt --editable ".[test]"
	.venv/lowest/bin/python -m pytest $(ARGS)

lint: .venv/lint.installed ## Check style, formatting, types and imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/lint.installed ## Format the code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: .venv/bench.installed ## Install the peers and time lossmap beside them (ARGS=--help)
	$(BIN)/python -m benchmarks $(ARGS)

# cuda-toolkit has one name for CUDA 12 and 13, so a pin would rule one of them out.
constraints: $(BIN)/uv ## Pin the dependencies after a change to pyproject.toml (ARGS=--upgrade)
	$(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-annotate \
		--extra test --extra references --extra lint --extra bench --no-emit-package cuda-toolkit \
		--custom-compile-command "make constraints" --output-file constraints.txt $(ARGS)

clean: ## Remove the environment and the caches
	rm -rf .venv dist .hypothesis .schemathesis .*_cache

$(BIN)/pip:
	$(if $(PYTHON),,$(error Python 3.11 or newer is not on the PATH. Name one with PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet uv

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
