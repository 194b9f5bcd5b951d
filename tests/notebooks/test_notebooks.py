"""Every tutorial runs under nbval with its outputs compared, and nbval notices what it should."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbconvert import HTMLExporter

CHECKOUT = Path(__file__).parents[2]
NOTEBOOKS = sorted((CHECKOUT / "notebooks").glob("*.ipynb"))
WORKERS = min(int(os.getenv("PYTEST_XDIST_WORKER_COUNT", 1)), len(NOTEBOOKS))
PROFILES = re.compile(r"tw\.profile|%%tile.* --(profile|counters)")


@pytest.fixture
def nbval(tmp_path):
    """Runs notebooks in a pytest of its own, which loads no other plugin."""
    options = ["--nbval", "--nbval-current-env", "--nbval-sanitize-with", CHECKOUT / "notebooks/nbval.cfg"]
    plugins = ["--noconftest", "-p", "no:cacheprovider", "-p", "nbval.plugin"]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(CHECKOUT), *filter(None, [os.getenv("PYTHONPATH")])]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "IPYTHONDIR": str(tmp_path / "ipython"),  # kernels that share a history file wait for each other
    }

    def run(*paths):
        command = [sys.executable, "-m", "pytest", "-q", *plugins, *options, *paths]
        return subprocess.run(command, env=environment, cwd=paths[0].parent, capture_output=True, text=True)

    return run


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def reports(notebook):
    return [cell for cell in code_cells(notebook) if cell.source.startswith("%%tile")]


def read(path):
    return nbformat.read(path, as_version=4)


def share(paths):
    """The tutorials of one worker, which run in one go, since nbval takes seconds to start."""
    cells = [cell for path in paths for cell in code_cells(read(path))]
    profiles = any(PROFILES.search(cell.source) for cell in cells)
    marks = [pytest.mark.xdist_group("profiler")] * profiles  # a GPU has only one
    return pytest.param(paths, len(cells), id="+".join(path.name[:2] for path in paths), marks=marks)


@pytest.mark.parametrize(("paths", "cells"), [share(NOTEBOOKS[i::WORKERS]) for i in range(WORKERS)])
def test_they_give_their_stored_outputs(nbval, paths, cells):
    result = nbval(*paths)
    assert result.returncode == 0 and f"{cells} passed" in result.stdout, result.stdout + result.stderr


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_is_stored_run_small_and_readable(path):
    notebook = read(path)
    assert "widgets" not in notebook.metadata, "stored widget state hides the static reports"
    for cell in code_cells(notebook):
        assert cell.execution_count is not None, "nbval skips cells that were never run"
        assert "NBVAL_" not in cell.source
        assert len(json.dumps(cell, indent=1)) < 150_000
    page, _ = HTMLExporter(template_name="basic").from_notebook_node(notebook)
    assert page.count('class="tw-verdict"') >= len(reports(notebook))
    assert "ipykernel_" not in page, "a report shows a temporary file in place of its cell"


def test_nbval_fails_a_changed_verdict_and_a_missing_report(nbval, tmp_path):
    notebook = read(NOTEBOOKS[0])
    first = reports(notebook)[0]
    changed, missing = nbformat.from_dict(first), nbformat.from_dict(first)
    verdict = next(output.data for output in changed.outputs if "tileworkbench" in output.get("metadata", {}))
    verdict["text/plain"] = verdict["text/plain"].replace("PASSED", "FAILED")
    missing.source = missing.source.partition("\n")[2]
    changed.id, missing.id = "changed", "missing"
    notebook.cells[notebook.cells.index(first) + 1 :] = [changed, missing]
    nbformat.write(notebook, tmp_path / "altered.ipynb")
    result = nbval(tmp_path / "altered.ipynb")
    assert "2 failed" in result.stdout and result.stdout.count("Cell outputs differ") >= 2, result.stdout
    assert "caused an exception" not in result.stdout
