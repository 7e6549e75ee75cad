PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo gpu test lint install

demo: install
	$(BIN)/vidcap demo

test: install
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

gpu: install
	$(BIN)/pytest -m cuda
	$(BIN)/python benchmarks/speed.py extract --device cuda --generated 360 --copies 1000 --random-weights --batches 32

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: setup.cfg pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "vidcap needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install $(PIP_FLAGS) --editable '.[dev]'
	touch $@
