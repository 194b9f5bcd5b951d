"""Undetermined padding is a finding exactly when it matters."""

import numpy as np
import pytest

import tileworkbench.tile as ct
from tileworkbench import debugger
from tileworkbench.runtime import prepare

PADDING = "undefined-padding"
ZERO = ct.PaddingMode.ZERO


def rows(dtype=np.float32):
    return np.ones((3, 20), dtype), np.zeros((3, 20), dtype)


def through(function):
    @ct.kernel
    def kernel(x, out):
        row = ct.load(x, (ct.bid(0), 0), (1, 32))
        ct.store(out, (ct.bid(0), 0), ct.broadcast_to(function(row), (1, 32)).astype(out.dtype))

    return kernel


def inside():
    return ct.arange(32, dtype=ct.int32) < 20


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize(
    "function",
    [
        lambda row: ct.sum(row),
        lambda row: row - ct.max(row, axis=1, keepdims=True),
        lambda row: ct.argmax(row),
        lambda row: ct.cumsum(row, axis=1, reverse=True),
        lambda row: ct.sum(ct.extract(row, (0, 1), (1, 16))),
    ],
    ids=["sum", "max", "argmax", "reverse scan", "second half"],
)
def test_padding_that_reaches_a_store_blames_the_load(blame, function, dtype):
    finding = blame(through(function), (3,), rows(dtype), (PADDING, "ct.load"))
    assert (finding.block, finding.element) == ((0, 0, 0), (0, 20))
    assert (
        "`x`" in finding.message
        and "padding_mode" in finding.fix
        and "ct.store" in finding.related[0].source()
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda row: ct.exp(row) + 1 / row,
        lambda row: ct.sum(ct.where(inside(), row, 0)),
        lambda row: ct.sum(ct.where(inside() & (row > 0), row, 0)),
        lambda row: ct.sum(row.astype(ct.int32) * inside().astype(ct.int32)),
        lambda row: ct.cumsum(row, axis=1),
        lambda row: ct.sum(ct.extract(row, (0, 0), (1, 16))),
        lambda row: ct.sum(row, axis=0),
    ],
    ids=["clipped", "masked", "mask of two", "integer times zero", "scan", "first half", "other axis"],
)
def test_padding_that_is_masked_or_clipped_is_no_finding(blame, function):
    blame(through(function), (3,), rows())


def test_a_float_times_zero_is_no_mask(blame):
    blame(through(lambda row: ct.sum(row * inside().astype(ct.float32))), (3,), rows(), (PADDING, "ct.load"))


@ct.kernel
def product(a, b, out):
    x = ct.load(a, (0, 0), (16, 32))
    y = ct.load(b, (0, 0), (32, 16), padding_mode=ZERO)
    ct.store(out, (0, 0), ct.mma(x, y, ct.zeros((16, 16), out.dtype)))


@pytest.mark.parametrize(("dtype", "wide"), [(np.float16, np.float32), (np.int8, np.int32)])
def test_mma_spreads_padding_only_along_the_inner_axis(blame, dtype, wide):
    args = np.ones((16, 20), dtype), np.ones((20, 16), dtype), np.zeros((16, 16), wide)
    blame(product, (1,), args, (PADDING, "ct.load(a"))
    blame(product, (1,), (np.ones((10, 32), dtype), np.ones((32, 16), dtype), np.zeros((10, 16), wide)))


def test_padding_is_followed_through_loops_and_branches(blame):
    @ct.kernel
    def total(x, out):
        acc = ct.zeros((8,), ct.float32)
        for k in range(ct.bid(0)):
            if k % 2 == 0:
                acc = acc + ct.load(x, (k,), (8,))
        ct.scatter(out, ct.bid(0), ct.sum(acc))

    args = np.ones(20, np.float32), np.zeros(4, np.float32)
    blame(total, (3,), args)
    assert blame(total, (4,), args, (PADDING, "ct.load")).block == (3, 0, 0)


def test_two_loads_are_two_causes_and_what_they_spoil_is_none(blame):
    @ct.kernel
    def ratio(x, y, out):
        top = ct.load(x, (0,), (32,))
        bottom = ct.load(y, (0,), (32,))
        ct.assert_(bottom != 0)
        ct.scatter(out, 0, ct.sum(top // bottom))

    x, y, out = np.ones((3, 20), np.int32)
    blame(ratio, (1,), (x, y, out), (PADDING, "load(x"), (PADDING, "load(y"))


def test_padded_indices_matter_only_where_they_steer_an_access(blame):
    @ct.kernel
    def lookup(table, keys, out, mode: ct.Constant[int]):
        key = ct.load(keys, (0,), (32,))
        if mode == 2:
            ct.scatter(out, key, 1)
        else:
            ct.store(out, (0,), ct.gather(table, key, check_bounds=mode == 0))

    table, keys, out = np.ones((3, 20), np.int32)
    blame(lookup, (1,), (table, keys, out, 0))
    blame(lookup, (1,), (table, keys, out, 1), (PADDING, "load(keys"))
    blame(lookup, (1,), (table, keys, out, 2), (PADDING, "load(keys"))


def test_a_branch_on_padding(blame):
    @ct.kernel
    def flag(x, out):
        row = ct.load(x, (0, 0), (1, 32))
        if ct.min(row) > 0:
            ct.scatter(out, (0, 0), 1.0)

    assert "the branch" in blame(flag, (1,), rows(), (PADDING, "ct.load")).message


@ct.kernel
def total_by_block(x, out):
    ct.atomic_add(out, 0, ct.sum(ct.load(x, (ct.bid(0),), (64,))))


@ct.kernel
def total_by_stride(x, out):
    for i in range(ct.bid(0), ct.num_tiles(x, 0, (64,)), ct.num_blocks(0)):
        ct.atomic_add(out, 0, ct.sum(ct.load(x, (i,), (64,))))


@ct.kernel
def clipped(x, out):
    ct.store(out, (ct.bid(0),), ct.load(x, (ct.bid(0),), (64,)) + 1)


@pytest.mark.parametrize("size", [64 * 30, 64 * 30 - 1, (1 << 20) + 5])
@pytest.mark.parametrize("kernel", [total_by_block, total_by_stride, clipped])
def test_the_quick_question_looks_at_the_blocks_on_the_edge(kernel, size):
    grid = (1000 if size > 1 << 20 else 20,) if kernel is total_by_stride else (ct.cdiv(size, 64),)
    x, out = np.ones((2, size), np.float32)
    found = debugger.undefined_padding(prepare(kernel, grid, (x, out)))
    assert [finding.kind for finding in found] == [PADDING] * (kernel is not clipped and size % 64 > 0)
    assert (out == 1).all()
