PYTHON ?= python3
BIN := .venv/bin
CUSPEC := $(BIN)/cuspec
# Extra options for the command behind a target: make verify ARGS="--backend cuda"
ARGS ?=

.PHONY: generate golden candle check test verify matrix resources bench lint

generate: .venv/base
	$(CUSPEC) generate $(ARGS)

golden: .venv/base
	$(CUSPEC) generate --target candle --out tests/golden/candle

check: .venv/base
	$(CUSPEC) check $(ARGS)

test: .venv/dev
	$(BIN)/pytest -n auto -m "not toolkits and not rust" $(ARGS)

verify: .venv/$(if $(findstring cuda,$(ARGS)),cuda,base)
	$(CUSPEC) verify $(ARGS)

# SHARD=I/N does one share of it.
matrix: .venv/base
	$(CUSPEC) compile --matrix full --resources tests/resources --shard $(or $(SHARD),1/1) $(ARGS)

resources: .venv/base
	$(CUSPEC) compile --toolkit 13.0 --arch sm_90 --resources tests/resources --record
	$(CUSPEC) compile --toolkit 13.0 --arch sm_90a --resources tests/resources --record

bench: .venv/cuda
	$(CUSPEC) bench $(ARGS)

# Needs cargo and a CUDA toolkit with cuBLAS and cuRAND; the second step needs a GPU.
candle: .venv/base
	$(BIN)/python tests/candle/build.py $(ARGS)
	$(BIN)/python tests/candle/compare.py

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/base: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev .venv/cuda: .venv/%: .venv/base
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
