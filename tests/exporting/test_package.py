"""`tileworkbench export`, and the package that it writes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import torch

from tileworkbench import cli
from tileworkbench.exporting.package import _imported

pytestmark = [pytest.mark.toolchain, pytest.mark.xdist_group("export")]

CELLS = [
    "%load_ext tileworkbench\nimport torch\nimport cuda.tile as tile\nfrom cuda.tile import Constant",
    """%%tile
x = torch.randn(64, device=tw.device())
from tileworkbench import helpers
from tileworkbench.helpers import flip
PADDING = tile.PaddingMode.ZERO
WIDEST = len(x)

def load(array, TILE):
    return ct.load(array, (ct.bid(0),), (TILE,), padding_mode=PADDING)

# The shift is a tuple, to be flattened.
@ct.kernel
def affine(x, out, shift, TILE: Constant[int], dtype: Constant[ct.DType]):
    ct.store(out, (ct.bid(0),), (load(x, TILE) * shift[0] + shift[1]).astype(dtype))

@ct.kernel(occupancy=ct.ByTarget(sm_90=2, default=1))
def add_up(arrays, out):
    ct.store(out, (ct.bid(0),), helpers.flip(flip(load(arrays[0], 16), 0), 0) + load(arrays[1], 16))
""",
    """
def plain(x):
    return 2 * x + 1

SPACE = {"TILE": [WIDEST]}
SPACE["backend"] = ["cuda"]

@tw.autotune(SPACE, key=lambda x: tw.bucket(len(x)), reference=plain,
             where=lambda x, TILE: len(x) < 1 << 20, quiet=True)
def odd(x, TILE, backend):
    out = torch.empty_like(x)
    with tw.compile_options(backend=backend):
        ct.launch(None, (ct.cdiv(len(x), TILE),), affine, (x, out, (2.0, 1), TILE, ct.float32))
    return out

def total(x, y):
    out = torch.empty_like(x)
    with tw.compile_options(backend="tileiras"):
        ct.launch(None, (ct.cdiv(len(x), 16),), add_up, ([x, y], out))
    return out

def demonstrate():
    return total(x, x)

odd.tune([(x,)])
demonstrate()
tw.verify(odd, plain, (x,), keep=[64], debug=False)
""",
]


def export(folder, cells, *options):
    notebook = folder / "1 my kernels.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))), notebook)
    return cli.main(["export", str(notebook), "--output", str(folder / "my-ops"), *options])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    assert export(folder, CELLS) == 0
    return folder / "my-ops"


def python(project, *arguments):
    path = os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, [os.getenv("PYTHONPATH")])])
    environment = os.environ | {"PYTHONPATH": path}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=project, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_it_holds_what_is_needed_as_it_was_written(project):
    source = (project / "my_ops" / "ops.py").read_text()
    assert "# The shift is a tuple, to be flattened.\n@ct.kernel\ndef affine(" in source
    assert "WIDEST = 64" in source and 'SPACE["backend"]' in source
    assert "plain" not in source and "demonstrate" not in source and "randn" not in source
    [entry] = json.loads((project / "my_ops" / "tunings.json").read_text())["entries"]
    assert entry["settings"] == {"TILE": 64, "backend": "cuda"}
    assert 'dependencies = ["torch>=2.9", "cuda-bindings>=12.9"]' in (project / "pyproject.toml").read_text()


def test_its_own_tests_pass_and_it_imports_without_the_workbench(project):
    script = """
import sys, pytest
sys.modules["tileworkbench"] = None
import my_ops
del sys.modules["tileworkbench"]
sys.exit(pytest.main(["-q", "-rs", "-p", "no:cacheprovider"]))
"""
    printed = python(project, "-c", script)
    assert " passed" in printed and "never calls tw.verify on total" in printed


def test_another_signature_is_refused_with_the_difference(project):
    package = _imported(project, "my_ops", "0")
    launcher, x = package.ops.ct.launch, torch.empty(65)
    [variant] = launcher.variants["affine"]

    def choose(x, tile=64, arch=variant["arch"], kernel=package.affine):
        values = x, x, 2.0, 1, tile, package.ops.ct.float32
        return launcher.choose(kernel, arch, (), *map(package._standalone.signatures.outline, values))

    assert choose(x[:32]) is variant
    refusals = {
        "'x' is float16, not float32": lambda: choose(x[:64].half()),
        "size 65 on axis 0, not a multiple of 16": lambda: choose(x),
        "stride 2 on axis 0, not 1": lambda: choose(x[:64:2]),
        "does not start at a multiple of 16 bytes": lambda: choose(x[1:]),
        "has 2 axes": lambda: choose(x[:64].view(8, 8)),
        "'TILE' is 32, not 64": lambda: choose(x[:64], 32),
        "its hints are": lambda: choose(x[:64], kernel=package.affine.replace_hints(occupancy=3)),
        "--arch sm_75": lambda: choose(x[:64], arch="sm_75"),
        "none near it that `where` allows": lambda: package.odd(x[:1].expand(1 << 20)),
        "takes tensors on one GPU, not on cpu": lambda: package.odd(x),
    }
    for message, call in refusals.items():
        with pytest.raises(LookupError, match=message):
            call()


@pytest.mark.gpu
def test_the_cubins_of_both_back_ends_run(project):
    package = _imported(project, "my_ops", "0")
    x, y = torch.randn(2, 4112, device="cuda")
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        results = package.odd(x), package.total(x, y)
    stream.synchronize()
    torch.testing.assert_close(results, (2 * x + 1, x + y))


KERNEL = """
import torch, tileworkbench as tw, tileworkbench.tile as ct
@ct.kernel
def fill(out):
    ct.store(out, (0,), ct.ones((16,), ct.float32))
out = torch.empty(16)
"""
LAUNCH = "ct.launch(None, (1,), fill, (out,))"


@pytest.mark.parametrize(
    "message, cell",
    [
        ("cell 2 failed with ZeroDivisionError", "1 / 0"),
        ("defines no function called f", LAUNCH),
        ("f launched no kernel", f"def f(out): {LAUNCH}"),
        ("f in cell 2 reads the array out", f"def f(): {LAUNCH}\nf()"),
        ("uses tw.check", f"def f(out): {LAUNCH}; return tw.check\nf(out)"),
        (
            "cannot do without the workbench",
            f"from tileworkbench import ir\ndef f(out): {LAUNCH}; ir\nf(out)",
        ),
        ("at the top of a cell", f"def f(out): import tileworkbench.tile as ct; {LAUNCH}\nf(out)"),
        (
            "No settings of f were shown to be right",
            "@tw.autotune({'N': [1]}, reference=lambda: torch.ones(16), atol=9)\n"
            f"def f(out, N): {LAUNCH}\nf.tune([out])\n{LAUNCH}",
        ),
        ("would differ", f"A = [1]\ndef g(): A.append(2)\ng()\ndef f(out): {LAUNCH}; A\nf(out)"),
    ],
)
def test_what_cannot_be_exported_is_named_and_nothing_is_written(tmp_path, capsys, message, cell):
    assert export(tmp_path, [KERNEL, cell], "--only", "f") == 1
    assert message in capsys.readouterr().err and not (tmp_path / "my-ops").exists()


def test_a_notebook_may_choose_how_to_plot(tmp_path):
    assert export(tmp_path, ["%matplotlib agg", KERNEL, LAUNCH]) == 0


def test_a_kernel_without_a_cubin_is_named(tmp_path, capsys):
    cell = f"@ct.kernel\ndef rare(out): pass\ndef f(out): {LAUNCH}; rare\nf(out)"
    assert export(tmp_path, [KERNEL, cell]) == 0 and "never launched rare" in capsys.readouterr().out


def test_the_cubin_with_the_widest_vectors_comes_first(tmp_path):
    cell = """@ct.kernel
def clear(x): ct.store(x, (0, 0), ct.zeros((4, 256), x.dtype))
for n in 102, 100, 104, 128: ct.launch(None, (1,), clear, (torch.ones(3, n, device=tw.device()).half(),))"""
    assert export(tmp_path, [KERNEL, cell]) == 0
    variants = _imported(tmp_path / "my-ops", "my_ops", "0").ops.ct.launch.variants["clear"]
    assert [each["signature"][0]["size_factor"][1] for each in variants] == [16, 8, 4, 2]


def test_a_folder_in_use_needs_force_and_keeps_other_files(tmp_path, capsys):
    (tmp_path / "my-ops").mkdir()
    (tmp_path / "my-ops" / "notes.txt").write_text("mine")
    assert export(tmp_path, [KERNEL, LAUNCH]) == 1 and "--force" in capsys.readouterr().err
    assert export(tmp_path, [KERNEL, LAUNCH], "--force", "--arch", "sm_80", "sm_90") == 0
    assert (tmp_path / "my-ops" / "notes.txt").read_text() == "mine"
    assert len(list(tmp_path.glob("my-ops/my_ops/cubins/fill-sm_[89]0-*"))) == 2
