"""Runs an expression on a tile, as we compile it, as cuTile does, or on the GPU."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tests.differential.harness import define, peer_bytecode
from tileworkbench import bytecode, helpers, interpreter, runtime

SOURCE = """\
from {package} import helpers

@ct.kernel
def kernel(x, n, outs):
    t = ct.load(x, {zeros}, {shape})
    for out, result in ct.static_iter(zip(outs, ({expressions},))):
        ct.store(out, {zeros}, result)
"""


@pytest.fixture(scope="session")
def copied(tmp_path_factory):
    """The name of a package that holds the helpers, changed as their docstring says to."""
    folder = tmp_path_factory.mktemp("peer") / "for_cutile" / "helpers"
    shutil.copytree(Path(helpers.__file__).parent, folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in folder.glob("*.py"):
        file.write_text(file.read_text().replace("import tileworkbench.tile as ct", "import cuda.tile as ct"))
    sys.path.append(str(folder.parent.parent))
    importlib.invalidate_caches()
    yield "for_cutile"
    sys.path.remove(str(folder.parent.parent))


@pytest.fixture
def evaluate(request):
    """`evaluate(x, {expression: expected}, on)` gives each result, in a tensor like the expected one.

    An expression sees `x` as the tile `t`, and the run-time scalar `n`.
    """

    def run(x, cases, on="cpu", n=3):
        def source(package):
            results = "".join(f"    r{i} = {expression}\n" for i, expression in enumerate(cases))
            names = ", ".join(f"r{i}" for i in range(len(cases)))
            text = SOURCE.format(
                package=package, zeros=(0,) * x.ndim, shape=tuple(x.shape), expressions=names
            )
            return text.replace("    for out", f"{results}    for out")

        device = "cuda" if on == "cuda" else "cpu"
        outs = tuple(torch.zeros_like(each, device=device).contiguous() for each in cases.values())
        kernel, args = define(source("tileworkbench"), ct), (x.to(device), n, outs)
        if on == "cuTile":
            peer = pytest.importorskip("cuda.tile")
            theirs = define(source(request.getfixturevalue("copied")), peer)
            [function] = bytecode.read(peer_bytecode(peer, theirs, tw.compile(kernel, args))).functions
            interpreter.run(function, (1,), *runtime.host_arguments(kernel, args))
        else:
            ct.launch(None, (1,), kernel, args)
        return [out.cpu() for out in outs]

    return run


@pytest.fixture
def expect(evaluate):
    """Asserts that each expression gives exactly its tensor."""

    def check(x, cases, on="cpu", n=3):
        for (expression, expected), actual in zip(cases.items(), evaluate(x, cases, on, n)):
            assert repr(actual.tolist()) == repr(expected.tolist()), expression

    return check


@pytest.fixture(params=["cpu", "cuTile", pytest.param("cuda", marks=pytest.mark.gpu)])
def on(request):
    return request.param
