PYTHON ?= python3
BIN := .venv/bin
CUSPEC := $(BIN)/cuspec
# Extra options for the command behind a target: make verify ARGS="--backend cuda"
ARGS ?=

.PHONY: generate golden candle check test slow-test verify matrix cover resources bench record charts lint

generate: .venv/base
	$(CUSPEC) generate $(ARGS)

golden: .venv/base
	$(CUSPEC) generate --target candle --out tests/golden/candle

check: .venv/base
	$(CUSPEC) check $(ARGS)

test: .venv/dev
	$(BIN)/pytest -n auto -m "not toolkits and not rust and not slow" $(ARGS)

slow-test: .venv/dev
	$(BIN)/pytest -n auto -m slow $(ARGS)

verify: .venv/$(if $(findstring cuda,$(ARGS)),cuda,base) $(if $(findstring --plot,$(ARGS)),.venv/charts)
	$(CUSPEC) verify $(ARGS)

# SHARD=I/N does one share of it.
matrix: .venv/base
	$(CUSPEC) compile --matrix full --resources tests/resources --shard $(or $(SHARD),1/1) $(ARGS)

cover: .venv/base
	$(CUSPEC) compile --matrix full --cover $(ARGS)

resources: .venv/base
	$(CUSPEC) compile --toolkit 13.0 --arch sm_90 --resources tests/resources --record
	$(CUSPEC) compile --toolkit 13.0 --arch sm_90a --resources tests/resources --record

bench: .venv/cuda .venv/charts
	$(CUSPEC) bench $(ARGS)

# Times the memory-bound kernels of 32 bits or fewer, other than row specs.
MEMORY_BOUND := !*_f64*,!*_i64*,!conv*,!argsort*,!*matmul*,!*linear_*
MEMORY_BOUND := $(MEMORY_BOUND),!*softmax*,!*_norm_*,!*_fp8_*,!cross_entropy*,!*_backward_*
record: .venv/cuda
	$(CUSPEC) bench --kernels '$(MEMORY_BOUND)' --json $(ARGS) > docs/speed.json.new
	mv docs/speed.json.new docs/speed.json

# The pictures of the docs, from the recorded run.
HEADLINE := add_f8e4m3,gelu_f8e4m3,affine_f8e4m3,silu_mul_f8e4m3,cast_bf16_f8e4m3_scaled
HEADLINE := $(HEADLINE),add_bf16,gelu_bf16,pow_bf16,add_bf16_strided,copy_bf16_strided
charts: .venv/charts
	$(CUSPEC) bench --recorded docs/speed.json --chart docs/catalogue.png | tail -n 2
	$(CUSPEC) bench --recorded docs/speed.json --chart docs/speed.svg --kernels $(HEADLINE)

# Needs cargo and a CUDA toolkit with cuBLAS and cuRAND; the second step needs a GPU.
candle: .venv/base
	$(BIN)/python tests/candle/build.py $(ARGS)
	$(BIN)/python tests/candle/compare.py

CPP := $(wildcard codegen/include/*/* codegen/targets/*/include/* codegen/runtime/cpu_support/*)
CPP += $(wildcard codegen/hosts/support/*.h codegen/auditing/*.cuh)
lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP)

.venv/base: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev .venv/cuda .venv/charts: .venv/%: .venv/base
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
