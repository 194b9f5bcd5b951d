"""`sort`, `argsort` and `topk` against torch's stable sort."""

import math

import pytest
import torch

import tileworkbench.tile as ct


def cases(x, axis, k):
    up, down = (torch.sort(x, dim=axis, stable=True, descending=way) for way in (False, True))
    return {
        f"helpers.sort(t, {axis})": up.values,
        f"helpers.argsort(t, {axis}, descending=True)": down.indices.int(),
        f"helpers.topk(t, {k}, {axis})[0]": down.values.narrow(axis, 0, k),
        f"helpers.topk(t, {k}, {axis}, largest=False)[1]": up.indices.narrow(axis, 0, k).int(),
    }


def sample(shape, dtype):
    """With ties, and with the ends of the dtype's range."""
    x = torch.randint(-6, 7, shape, generator=torch.Generator().manual_seed(0)).flatten()
    if dtype.is_floating_point:
        ends = [math.nan, math.inf, -math.nan, -math.inf]
    else:
        ends = [1, 0, 1, 0] if dtype is torch.bool else [torch.iinfo(dtype).max, torch.iinfo(dtype).min] * 2
    x = x.to(dtype)
    x[1:5] = torch.tensor(ends, dtype=dtype)
    return x.reshape(shape)


def test_rows(expect, on):
    x = sample((2, 8), torch.float32)
    expect(x, cases(x, -1, 2), on)


@pytest.mark.parametrize(
    ("dtype", "shape", "axis", "k"),
    [
        (torch.bfloat16, (128,), 0, 8),
        (torch.float64, (8, 2), 0, 8),
        (torch.int64, (2, 4, 2), 1, 1),
        (torch.int32, (8,), -1, 4),
        (torch.uint8, (2, 4), -2, 2),
        (torch.bool, (8,), 0, 2),
        (torch.float16, (8, 1), 1, 1),
    ],
    ids=str,
)
def test_dtypes_and_axes(dtype, shape, axis, k, expect):
    x = sample(shape, dtype)
    expect(x, cases(x, axis, k))


def test_zeros_keep_their_signs(expect):
    expect(torch.tensor([0.0, -0.0, 1.0, -0.0]), {"helpers.sort(t)": torch.tensor([-0.0, -0.0, 0.0, 1.0])})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("topk(t, 3)", "power of 2"),
        ("topk(t, 16)", "at most the axis's 8"),
        ("topk(t, n)", "constant"),
        ("sort(t, 1)", "Axis 1"),
    ],
)
def test_bad_arguments_are_named(call, message, evaluate):
    with pytest.raises(ct.TileStaticAssertionError, match=message):
        evaluate(torch.ones(8), {f"helpers.{call}": torch.ones(8)})
