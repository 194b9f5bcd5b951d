PYTHON ?= python3
BIN := .venv/bin

.PHONY: lab test lint extension

lab: .venv/installed
	$(BIN)/jupyter lab notebooks/01_first_kernel.ipynb

test: .venv/installed
	$(BIN)/python -m pytest -n auto --maxprocesses 8 --dist loadgroup

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rebuilds the committed JupyterLab extension. Only this needs Node.
extension: .venv/installed
	cd labextension && npm ci && PATH="$(abspath $(BIN)):$$PATH" npm run build
	$(BIN)/python -m pip install --no-deps --editable .

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[test]"
	touch $@
