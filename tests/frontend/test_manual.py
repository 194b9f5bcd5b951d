"""The docstrings are the notebook's manual, so every public function has an example that runs."""

import doctest
import inspect

import numpy as np
import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import helpers
from tileworkbench.frontend.library import unsupported

CLASSES = (ct.Tile, ct.Array, ct.TiledView, ct.RawArrayMemory)
PUBLIC = {
    **{f"helpers.{name}": getattr(helpers, name) for name in helpers.__all__},
    **{name: value for name in ct.__all__ if inspect.isfunction(value := getattr(ct, name))},
    **{name: getattr(ct, name) for name in ("Tile", "Array", "TiledView", "Slice", "kernel", "ByTarget")},
    **{
        f"{cls.__name__}.{n}": m
        for cls in CLASSES
        for n, m in vars(cls).items()
        if hasattr(m, "implementation")
    },
}


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - unsupported.NAMES.keys()))
def test_example_runs(name, printed):
    doc = inspect.getdoc(PUBLIC[name])
    examples = doctest.DocTestParser().get_examples(doc)
    assert examples
    if "In a kernel" in doc or name.partition(".")[0] in ("Tile", "Array", "TiledView", "Slice", "helpers"):
        assert (
            printed("".join(e.source for e in examples), helpers=helpers)
            == "".join(e.want for e in examples).strip()
        )
    else:
        test = doctest.DocTestParser().get_doctest(
            doc, {"ct": ct, "tw": tw, "np": np, "torch": torch}, name, None, 0
        )
        assert doctest.DocTestRunner().run(test).failed == 0


def test_signature_is_the_users():
    assert str(inspect.signature(ct.mma)) == "(x, y, /, acc, *, use_fast_acc=False)"


def test_every_public_name_of_cutile_exists():
    peer = pytest.importorskip("cuda.tile")
    assert {name for name in peer.__all__ if not hasattr(ct, name)} == set()


@pytest.mark.parametrize("call", ["ct.multicast_store(vector, 0, 1)", "vector.foreign_pointer"])
def test_missing_features_say_so(call, printed):
    with pytest.raises(ct.TileUnsupportedFeatureError, match="is not supported"):
        printed(call)


def test_kernel_functions_refuse_the_host():
    with pytest.raises(RuntimeError, match="inside a kernel"):
        ct.bid(0)
    assert ct.cdiv(10, 4) == 3
