PYTHON ?= python3
BIN := .venv/bin
CUSPEC := $(BIN)/cuspec
PYTEST := $(BIN)/pytest -n auto --dist worksteal
# Extra options for the command behind a target: make verify ARGS="--backend cuda"
ARGS ?=
# Without kept bytecode, each process that a test starts would compile all its Python again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: generate golden candle check test long-test pytorch-test writers-test slow-test verify matrix cover resources bench record record-rows charts lint

generate: .venv/base
	$(CUSPEC) generate $(ARGS)

golden: .venv/base
	$(CUSPEC) generate --target candle --out tests/golden/candle

check: .venv/base
	$(CUSPEC) check $(ARGS)

test: .venv/dev
	$(PYTEST) -m "not (long or toolkits or rust or slow or writers)" $(ARGS)

# Needs cargo and clang 19.
long-test: .venv/dev
	$(PYTEST) -m "(long and not slow) or toolkits or rust" $(ARGS)

pytorch-test: export PYTHONPATH := $(CURDIR)/.venv/pytorch-site
pytorch-test: .venv/dev .venv/pytorch
	$(BIN)/python -c 'import torch, torchao.prototype.mx_formats.nvfp4_tensor'  # or they would skip
	$(BIN)/pytest -n auto --dist loadfile -m "pytorch and not writers" $(ARGS) \
		$(shell grep -rlw torch tests --include='test_*.py')

# Downloads a small language model.
writers-test: export PYTHONPATH := $(CURDIR)/.venv/pytorch-site:$(CURDIR)/.venv/writers-site
writers-test: .venv/dev .venv/pytorch .venv/writers
	$(BIN)/pytest -m writers tests/checkpoints $(ARGS)

slow-test: .venv/dev
	$(PYTEST) -m slow $(ARGS)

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

# Times the memory-bound kernels in one dtype of each kind, other than row specs.
MEMORY_BOUND := !conv*,!argsort*,!*matmul*,!*linear_*,!*pack_weights*,!*_backward_*
MEMORY_BOUND := $(MEMORY_BOUND),!*softmax*,!*_norm_*,!*_fp8_*,!cross_entropy*
MEMORY_BOUND := $(MEMORY_BOUND),!sample*,!cumsum*,!nvfp4_tensor_scale*
record: .venv/cuda
	$(CUSPEC) bench --dtypes f32,bf16,f8e4m3,f4e2m1,u8 --kernels '$(MEMORY_BOUND)' --json $(ARGS) \
		> docs/speed.json.new
	mv docs/speed.json.new docs/speed.json

# Times the row specs over their widths. Install liger-kernel and flashinfer-python first.
ROWS := softmax_bf16,rms_norm_bf16,layer_norm_bf16,add_rms_norm_bf16,add_rms_norm_fp8_bf16
ROWS := $(ROWS),cross_entropy_bf16,quantize_fp8_rows_bf16,quantize_fp8_groups_bf16,silu_mul_fp8_bf16
record-rows: .venv/cuda
	$(CUSPEC) bench --kernels $(ROWS) --peers eager,compile,liger,flashinfer --json $(ARGS) \
		> docs/rows.json.new
	mv docs/rows.json.new docs/rows.json

# The pictures of the docs, from the recorded run.
HEADLINE := add_f8e4m3,gelu_f8e4m3,affine_f8e4m3,silu_mul_f8e4m3,cast_bf16_f8e4m3_scaled
HEADLINE := $(HEADLINE),add_bf16,gelu_bf16,pow_bf16,add_bf16_strided,copy_bf16_strided
charts: .venv/charts
	$(CUSPEC) bench --recorded docs/speed.json --chart docs/catalogue.png | tail -n 2
	$(CUSPEC) bench --recorded docs/rows.json --chart docs/rows.png | tail -n 2
	$(CUSPEC) bench --recorded docs/speed.json --chart docs/speed.svg --kernels $(HEADLINE)

# Needs cargo and a CUDA toolkit with cuBLAS and cuRAND; the second step needs a GPU.
candle: .venv/base
	$(BIN)/python tests/targets/candle/build.py $(ARGS)
	$(BIN)/python tests/targets/candle/compare.py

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

# In a folder of its own, so that the other tests go on running without it.
.venv/pytorch: tests/pytorch-requirements.txt .venv/base
	rm -rf .venv/pytorch-site
	$(BIN)/pip install --quiet --no-deps --no-compile --no-cache-dir --target .venv/pytorch-site -r $<
	touch $@

.venv/writers: tests/writers-requirements.txt .venv/base
	rm -rf .venv/writers-site
	$(BIN)/pip install --quiet --no-deps --only-binary :all: --target .venv/writers-site -r $<
	touch $@

.venv/dev .venv/cuda .venv/charts: .venv/%: .venv/base
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
