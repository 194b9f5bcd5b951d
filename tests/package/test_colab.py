"""The workbench among the old packages of colab.txt: IPython 7, ipywidgets 7 and CUDA 12's bindings."""

import json
import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

COLAB = Path(sys.prefix) / "colab"
pytestmark = [
    pytest.mark.xdist_group("wheel"),
    pytest.mark.skipif(
        not COLAB.is_dir(), reason="needs the packages of colab.txt, which make test installs"
    ),
]

STAND_INS = {
    ("torch", "2.10.0+cu128"): "Requires-Dist: cuda-bindings==12.9.4\n",
    ("widgetsnbextension", "3.6.10"): "",
}
"""All that pip sees of two more packages, which with their dependencies take gigabytes."""

CELL = """\
%%tile
import torch

@ct.kernel
def double(x, out):
    ct.store(out, (ct.bid(0),), ct.load(x, (ct.bid(0),), (4,)) * {factor})

x, out = torch.arange(6.0), torch.empty(6)
ct.launch(None, (2,), double, (x, out))
tw.check(out, lambda: x * 2)
"""
WIDGET = "application/vnd.jupyter.widget-view+json"


def test_installing_replaces_nothing(wheel, tmp_path):
    for (name, version), requires in STAND_INS.items():
        folder = tmp_path / f"{name}-{version}.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"
        )
    done = subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--dry-run", "--no-index", "--report=-", wheel],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [tmp_path, COLAB]))},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert {each["metadata"]["name"] for each in json.loads(done.stdout)["install"]} <= {"tileworkbench"}


def test_cells_run_and_show_their_widgets(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, [COLAB, Path(__file__).parents[2]])))
    cells = [
        "import IPython, ipywidgets; print(IPython.__version__, ipywidgets.__version__)",
        "%load_ext tileworkbench",
        CELL.format(factor=2),
        CELL.format(factor=3),
        CELL.format(factor="undefined"),
        "%%tile\n1 / 0",
    ]
    cells.insert(3, "tw.inspect(double, (2,), (x, out))")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    client = NotebookClient(notebook, allow_errors=True, store_widget_state=False, timeout=120)
    # Colab offers input, which tells the cell that a person is there to use its widgets.
    client.on_notebook_start = lambda notebook: setattr(client.kc, "allow_stdin", True)
    client.execute()
    versions, loading, right, inside, wrong, refused, raised = (
        [output for output in cell.outputs if output.get("data") != {}] for cell in notebook.cells
    )

    assert versions[0].text.split() == ["7.34.0", "7.7.1"]
    assert not [output for output in loading + right + inside if output.output_type == "error"]
    assert right[0].data["text/plain"].startswith("PASSED")
    for outputs in (right, inside):
        assert any({WIDGET, "text/html"} <= output.get("data", {}).keys() for output in outputs)
    assert wrong[0].data["text/plain"].startswith("FAILED") and wrong[-1].ename == "CellFailed"
    assert "undefined" in refused[0].data["text/plain"]
    assert raised[-1].ename == "ZeroDivisionError"
