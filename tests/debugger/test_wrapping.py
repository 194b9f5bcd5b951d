"""An offset that wraps round in 32 bits is a finding; other wrapping is not."""

import numpy as np
import pytest

import tileworkbench.tile as ct

WRAP = "undefined-arithmetic"
FAR = 2**30


def reading(read):
    @ct.kernel
    def kernel(x, out, width):
        start = ct.bid(0) * width
        ct.store(out, (ct.bid(0),), read(x, start))

    return kernel


@pytest.mark.parametrize(
    "read",
    [
        lambda x, start: ct.gather(x, start + ct.arange(4, dtype=ct.int32)),
        lambda x, start: ct.gather(x, (start + ct.arange(4, dtype=ct.int32)).astype(ct.int64)),
        lambda x, start: x.get_raw_memory().load_offset(start + ct.arange(4, dtype=ct.int32)),
        lambda x, start: ct.load(x, (start // 4,), (4,)),
        lambda x, start: ct.load(x.slice(0, start, start + 4), (0,), (4,)),
    ],
    ids=["gather", "widened too late", "raw offset", "tile index", "slice"],
)
@pytest.mark.parametrize("block", [2, 4], ids=["to a negative number", "back into the array"])
def test_the_op_that_wraps_is_blamed(blame, read, block):
    args = np.ones(8), np.ones(20), FAR
    finding = blame(reading(read), (5,), args, (WRAP, "* width"), blocks=[0, block])
    assert f"{block} * {FAR} overflows int32" in finding.message and "int64" in finding.fix


def gathering(index):
    @ct.kernel
    def kernel(x, out, width):
        ct.store(out, (0,), ct.gather(x, index(ct.arange(4, dtype=ct.int32), width)))

    return kernel


@pytest.mark.parametrize(
    "index",
    [
        lambda i, width: i.astype(ct.int64) * width,
        lambda i, width: i.astype(ct.uint32) * width.astype(ct.uint32),
        lambda i, width: (i * width) % 7,
        lambda i, width: (i * width) & 7,
        lambda i, width: (i.astype(ct.uint32) * 2654435761) >> 29,
        lambda i, width: ct.where(i < 2, i * width, 0),
    ],
    ids=["int64", "fits uint32", "remainder", "mask", "hash", "replaced"],
)
def test_what_is_not_a_wrapped_offset(blame, index):
    blame(gathering(index), (1,), (np.ones(8), np.ones(4), FAR))


@pytest.mark.parametrize(
    "index",
    [
        lambda i, width: (i.astype(ct.int64) * width).astype(ct.int32),
        lambda i, width: i << 30,
        lambda i, width: i.astype(ct.uint32) * 2**31,
        lambda i, width: i + width + width,
    ],
    ids=["narrowed", "shift", "uint32", "sum"],
)
def test_other_ways_to_wrap(blame, index):
    blame(gathering(index), (1,), (np.ones(8), np.ones(4), FAR), (WRAP, "lambda"))


def test_a_wrapped_value_may_be_stored_or_masked_off(blame):
    @ct.kernel
    def kernel(x, out, width):
        i = ct.arange(4, dtype=ct.int32)
        offsets = i * width
        ct.store(out, (0,), offsets + ct.gather(x, offsets, mask=i < 2))

    blame(kernel, (1,), (np.ones(8, np.int32), np.ones(4, np.int32), FAR))


def test_an_offset_that_a_loop_carries(blame):
    @ct.kernel
    def kernel(out, width):
        at = 0
        for _ in range(3):
            ct.scatter(out, at, 1.0)
            at += width

    blame(kernel, (1,), (np.ones(4), FAR), (WRAP, "+= width"))
    blame(kernel, (1,), (np.ones(4), FAR - 1))
