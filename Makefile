PYTHON ?= python3
BIN := .venv/bin

.PHONY: lab test lint extension

# Jupyter refuses root without --allow-root, and GPU containers often have no other user. It still listens only on
# localhost and asks for its token. LAB_FLAGS passes more, as in: make lab LAB_FLAGS="--no-browser --port 8890"
lab: .venv/installed
	$(BIN)/jupyter lab --allow-root $(LAB_FLAGS) notebooks/01_first_kernel.ipynb

test: .venv/installed .venv/colab
	$(BIN)/python -m pytest -n logical --maxprocesses 16 --dist loadgroup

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

.venv/colab: tests/package/colab.txt | .venv/installed
	rm -rf $@
	$(BIN)/python -m pip install --no-deps --no-compile --target $@ --requirement $<
