"""Every tutorial runs under nbval with its outputs compared, and nbval notices what it should."""

import json
import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbconvert import HTMLExporter

CHECKOUT = Path(__file__).parents[2]
NOTEBOOKS = sorted((CHECKOUT / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def nbval(*paths):
    options = [
        "--nbval",
        "--nbval-current-env",
        "--nbval-sanitize-with",
        CHECKOUT / "notebooks" / "nbval.cfg",
    ]
    command = [sys.executable, "-m", "pytest", "--noconftest", "-p", "no:cacheprovider", "-q", *options]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(CHECKOUT), *filter(None, [os.getenv("PYTHONPATH")])])
    }
    return subprocess.run(
        [*command, *paths], env=environment, cwd=paths[0].parent, capture_output=True, text=True
    )


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def reports(notebook):
    return [cell for cell in code_cells(notebook) if cell.source.startswith("%%tile")]


@pytest.mark.xdist_group("profiler")
def test_they_give_their_stored_outputs():
    result = nbval(*NOTEBOOKS)  # in one go, since nbval takes seconds to start
    cells = sum(len(code_cells(nbformat.read(path, as_version=4))) for path in NOTEBOOKS)
    assert result.returncode == 0 and f"{cells} passed" in result.stdout, result.stdout + result.stderr


@each_notebook
def test_it_is_stored_run_small_and_readable(path):
    notebook = nbformat.read(path, as_version=4)
    assert "widgets" not in notebook.metadata, "stored widget state hides the static reports"
    for cell in code_cells(notebook):
        assert cell.execution_count is not None, "nbval skips cells that were never run"
        assert "NBVAL_" not in cell.source
        assert len(json.dumps(cell, indent=1)) < 150_000
    page, _ = HTMLExporter(template_name="basic").from_notebook_node(notebook)
    assert page.count('class="tw-verdict"') >= len(reports(notebook))
    assert "ipykernel_" not in page, "a report shows a temporary file in place of its cell"


def test_nbval_fails_a_changed_verdict_and_a_missing_report(tmp_path):
    notebook = nbformat.read(NOTEBOOKS[0], as_version=4)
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
