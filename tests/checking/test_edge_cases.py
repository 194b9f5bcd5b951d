"""`tw.check_awkward`."""

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct


def test_a_right_kernel_passes_every_kind(kernels, randn):
    x, out = randn(8, 32), randn(8, 32)
    kept = out.clone()
    result = tw.check_awkward(
        kernels.softmax, (8,), (x, out, 32, ct.PaddingMode.NEG_INF), lambda x: x.softmax(1)
    )
    assert result.passed and torch.equal(out, kept)
    assert {case.kind for case in result.cases} == {"as given", "ragged", "size one", "strided", "misaligned"}


def test_the_grid_is_refitted(kernels):
    a, b = torch.rand(64, 48), torch.rand(48, 32)
    result = tw.check_awkward(kernels.matmul, (4, 2), (a, b, a @ b, 16, False), lambda a, b: a @ b)
    inputs = [record["input"] for record in result.records()]
    assert result.passed and {"64 → 1, grid (1, 2)", "32 → 1, grid (4, 1)", "48 → 45, grid (4, 2)"} <= set(
        inputs
    )


def test_wrong_padding_shows_on_ragged_sizes(kernels, randn):
    args = randn(8, 32), randn(8, 32), 32, ct.PaddingMode.ZERO
    result = tw.check_awkward(kernels.softmax, (8,), args, lambda x: x.softmax(1))
    assert result.headline == "Awkward inputs failed: ragged, size one" and result.figure()
    assert result.failures[0].args[0].shape == (8, 29)
    assert tw.check_awkward(kernels.softmax, (8,), args, lambda x: x.softmax(1), keep=[32]).passed


def test_undefined_padding_that_only_ragged_sizes_reach_is_suspect(randn):
    @ct.kernel
    def total(x, out):
        ct.store(out, (0,), ct.sum(ct.load(x, (0,), (32,)), keepdims=True))

    result = tw.check_awkward(total, (1,), (randn(32), randn(1)), lambda x: x.sum()[None])
    assert result.status == "suspect" and "Undefined padding in total" in result.summary
    assert {case.kind for case in result.cases if case.doubts} == {"ragged", "size one"}


def test_a_wrapper_that_rounds_its_grid_down_fails(kernels, randn):
    def add(x, y):
        out = torch.empty_like(x)
        ct.launch(None, (max(len(x) // 16, 1),), kernels.add, (x, y, out, 16))
        return out

    result = tw.check_awkward(add, (randn(64), randn(64)), torch.add)
    assert [(case.kind, case.problem) for case in result.failures] == [
        ("ragged", "elements that no block wrote")
    ]


def test_a_kernel_that_ignores_strides_fails_without_a_reference(randn):
    @ct.kernel
    def copy(x, out):
        ct.store(out, (0,), x.get_raw_memory().load_offset(ct.arange(16, dtype=ct.int32)))

    result = tw.check_awkward(copy, (1,), (randn(16), randn(16)))
    assert result.headline == "Awkward inputs failed: strided" and "Sizes were not varied" in result.summary


def test_a_store_past_the_edge_is_caught(randn):
    @ct.kernel
    def fill(out):
        ct.scatter(out, ct.arange(16, dtype=ct.int32), 1.0, check_bounds=False)

    result = tw.check_awkward(fill, (1,), (randn(16),), lambda out: torch.ones_like(out))
    assert {case.kind for case in result.failures} == {"ragged", "size one"}


def test_a_mistaken_call_shows_both_forms(kernels):
    with pytest.raises(TypeError, match="kernel, grid, args"):
        tw.check_awkward(kernels.add, (1,))
