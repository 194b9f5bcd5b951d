from __future__ import annotations

from typing import Annotated

import pytest

import tileworkbench.tile as ct
from tileworkbench.language.annotations import Annotation, parameter_annotations


def test_postponed_annotations_see_the_locals_of_enclosing_functions():
    Size = ct.Constant[int]

    def make(axis):
        import tileworkbench.tile as local

        @ct.kernel
        def kernel(x: Annotated[local.Array, local.ArrayAnnotation(static_shape_dims=(axis,))], n: Size, m):
            pass

        return kernel

    for axis in (0, 1):
        x, n, m = make(axis).replace_hints(occupancy=2).annotations
        assert x.array.static_shape_dims == (axis,) and n.constant and m == Annotation()


def test_postponed_annotations_in_a_cell_and_in_quotes():
    cell = {"ct": ct}
    exec(
        "from __future__ import annotations\n@ct.kernel\ndef k(a: ct.Constant, b: 'ct.ScalarInt64'): pass",
        cell,
    )
    a, b = cell["k"].annotations
    assert a.constant and b.scalar.dtype is ct.int64


def test_an_undefined_name_in_an_annotation_is_named():
    def kernel(x: Nowhere):  # noqa: F821
        pass

    with pytest.raises(NameError, match="parameter 'x' uses 'Nowhere'"):
        ct.kernel(kernel)


def test_tuples_pass_constness_down():
    def kernel(a: ct.Constant[tuple[int, ...]], b: tuple[int, ct.Constant[int]], c: ct.Constant):
        pass

    a, b, c = parameter_annotations(kernel)
    assert a.item(4, 5).constant and c.item(0, 1).constant
    assert [b.item(i, 2).constant for i in range(2)] == [False, True]


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: ct.ArrayAnnotation(index_dtype=ct.float32), ValueError),
        (lambda: ct.ArrayAnnotation(static_shape_dims=0), TypeError),
        (lambda: ct.ArrayAnnotation(static_stride_dims=(True,)), TypeError),
        (lambda: ct.ListAnnotation(element=ct.ScalarInt64), TypeError),
        (lambda: ct.ByTarget(hopper=1), ValueError),
        (lambda: ct.kernel(num_ctas=3), ValueError),
        (lambda: ct.kernel(occupancy=ct.ByTarget(sm_90=2, default=33)), ValueError),
        (lambda: ct.kernel(occupancy=2.0), TypeError),
        (lambda: ct.kernel(num_warps=4), TypeError),
        (lambda: ct.kernel(4), TypeError),
    ],
)
def test_bad_annotations_and_hints(make, error):
    with pytest.raises(error):
        make()
