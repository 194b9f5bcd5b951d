"""`erf`, and the random numbers."""

import math

import pytest
import torch

import tileworkbench.tile as ct


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_erf_is_within_two_units_in_the_last_place(dtype, evaluate, on):
    x = torch.cat([torch.linspace(-6.5, 6.5, 3072, dtype=dtype), torch.logspace(-30, 30, 1024, dtype=dtype)])
    [actual] = evaluate(x, {"helpers.erf(t)": x}, on)
    exact = torch.tensor([math.erf(each) for each in x.tolist()], dtype=torch.float64)
    unit = torch.finfo(dtype).eps * 2 ** exact.abs().log2().floor()
    assert ((actual - exact).abs() / unit).max() <= 2


def test_erf_at_the_edges(expect):
    x = torch.tensor([0.0, -0.0, math.inf, -math.inf, math.nan, 0.5, -2, 300], dtype=torch.float16)
    expect(x, {"helpers.erf(t)": x.double().erf().half()})
    expect(torch.tensor([0, -9]), {"helpers.erf(t)": torch.tensor([0.0, -1.0])})
    expect(torch.zeros(2), {"t + helpers.erf(9)": torch.ones(2)})


def test_philox_gives_the_published_answers(expect, on):
    """The known answers of Random123: counter and key all zero, all ones, and the digits of pi."""
    counters = torch.tensor([0, -1, 0x85A308D3_243F6A88 - 2**64, 0])
    seeds = "ct.astile((0, -1, 0x299F31D0_A4093822, 0), dtype=ct.int64)"
    streams = "ct.astile((0, -1, 0x03707344_13198A2E, 0), dtype=ct.int64)"
    answers = torch.tensor(
        [
            [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8],
            [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ]
    )[[0, 1, 2, 0]]
    call = f"helpers.philox({seeds}, t, {streams})"
    expect(counters, {f"{call}[{i}].astype(ct.int64)": answers[:, i] for i in range(4)}, on)


def test_distributions(evaluate, on):
    offsets, like = torch.arange(4096, dtype=torch.int32), torch.ones(4096)
    calls = "helpers.rand(n, t)", "helpers.randn(n, t)", "helpers.rand(3, t, 1)"
    uniform, normal, other = evaluate(offsets, dict.fromkeys(calls, like), on)
    quantiles = (offsets + 0.5) / 4096
    assert uniform.min() >= 0 and uniform.max() < 1
    for sample in uniform, other, torch.special.ndtr(normal):  # Kolmogorov and Smirnov's test, at 1%
        assert (sample.sort().values - quantiles).abs().max() < 1.63 / 64
    assert torch.corrcoef(torch.stack([uniform, other]))[0, 1].abs() < 3 / 64


def test_a_float_is_no_seed(evaluate):
    with pytest.raises(ct.TileStaticAssertionError, match="are integers"):
        evaluate(torch.arange(4), {"helpers.rand(0.5, t)": torch.ones(4)})
