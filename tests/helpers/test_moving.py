"""`roll`, `shift`, `narrow` and `flip` against torch."""

import pytest
import torch

import tileworkbench.tile as ct


def shifted(x, by, fill):
    wide = torch.nn.functional.pad(x, (32, 32), value=fill)
    return wide[..., 32 - by : 32 - by + x.shape[-1]]


def test_each_move(expect, on):
    x = -torch.arange(32.0).reshape(4, 8)
    per_row = torch.stack([row.roll(i + 3) for i, row in enumerate(x)])
    cases = {
        "helpers.roll(t, 3)": x.roll(3, 1),
        "helpers.roll(t, -n, 0)": x.roll(-3, 0),
        "helpers.roll(t, ct.arange(4, dtype=ct.int32)[:, None] + n)": per_row,
        "helpers.shift(t, n, fill=9)": shifted(x, 3, 9),
        "helpers.shift(t, ct.uint32(n))": shifted(x, 3, 0),
        "helpers.narrow(t, 1, 3, 4)": x[:, 3:7],
        "helpers.narrow(t, 0, 2, 2)": x[2:],
        "helpers.narrow(t, -1, n, 2)": x[:, 3:5],
        "helpers.flip(t, 0)": x.flip(0),
    }
    expect(x, cases, on)


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.bfloat16, torch.float64], ids=str)
def test_dtypes(dtype, expect):
    x = (torch.arange(8) % 3).to(dtype)
    expect(x, {"helpers.shift(t, -1, fill=1)": shifted(x, -1, 1), "helpers.flip(t)": x.flip(0)})


def test_every_distance(expect):
    x = torch.arange(1, 17)
    distances = range(-17, 18)
    expect(x, {f"helpers.shift(t, {by})": shifted(x, by, 0) for by in distances})
    rows = x.expand(32, 16)
    expected = torch.stack([x.roll(by - 16) for by in range(32)])
    expect(rows, {"helpers.roll(t, ct.arange(32, dtype=ct.int64)[:, None] - 16)": expected})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("narrow(t, 0, 6, 4)", "4 elements from 6 do not fit"),
        ("roll(t, t)", "the same all along axis -1"),
        ("roll(t, 1.5)", "Distances are integers"),
        ("shift(t, n / 2)", "Distances are integers"),
        ("narrow(t, 0, 1, n)", "size must be a constant power of 2"),
        ("flip(2)", "takes a tile"),
    ],
)
def test_bad_arguments_are_named(call, message, evaluate):
    with pytest.raises(ct.TileStaticAssertionError, match=message):
        evaluate(torch.ones(8, dtype=torch.int32), {f"helpers.{call}": torch.ones(8)})
