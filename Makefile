# Each target first sets up what it needs in .venv. Pass settings as: make run ARGS="+policy=ucb"
PYTHON ?= python3
BIN = .venv/bin

.PHONY: run test lint benchmarks gpu gallery

run: .venv/ready
	$(BIN)/python -m torchbandit $(ARGS)

test: .venv/ready-test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: .venv/ready-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: .venv/ready-benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

# On a machine with an NVIDIA GPU: all tests, which then run on it, and the race against JAX.
gpu: .venv/ready-test .venv/ready-benchmarks
	$(BIN)/python -c "import torch; torch.cuda.init()"
	$(BIN)/python -m pip install --quiet "jax[cuda13]"
	$(MAKE) test
	$(BIN)/python -m benchmarks gpu

gallery: .venv/ready
	$(BIN)/python docs/draw_gallery.py

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/ready: pyproject.toml | .venv/bin/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/ready-%: pyproject.toml | .venv/bin/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
