import pytest
import torch

import tileworkbench.tile as ct
from tileworkbench.ir import thread_ops

Size = ct.Constant[int]
SHAPES = [(1, 1024), (4, 4096), (256, 16), (64, 64), (2, 2)]


def whole(*shape):
    return torch.randint(-9, 9, shape).float()


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", SHAPES)
def test_reductions_along_either_axis(agrees, shape, axis):
    @ct.kernel
    def centre(x, out, places):
        tile = ct.load(x, (0, 0), shape)
        ct.store(out, (0, 0), tile - ct.sum(tile, axis, keepdims=True))
        ct.store(places, 0, ct.argmax(tile, axis))

    agrees(centre, (1,), whole(*shape), whole(*shape), torch.zeros(shape[1 - axis], dtype=torch.int32))


def compose(a, b, c, d):
    """Of the maps ax + b and cx + d. It is associative but does not commute."""
    return a * c, b * c + d


@pytest.mark.parametrize(
    ("shape", "axis", "reverse"), [((2, 4096), 1, False), ((64, 64), 0, True), ((8, 4), 1, True)]
)
def test_a_body_that_does_not_commute_combines_in_order(agrees, shape, axis, reverse):
    @ct.kernel
    def recur(a, b, running, last):
        maps = ct.load(a, (0, 0), shape), ct.load(b, (0, 0), shape)
        ct.store(running, (0, 0), ct.scan(maps, axis, compose, (1, 0), reverse=reverse)[1])
        ct.store(last, 0, ct.reduce(maps, axis, compose, (1, 0))[1])

    a, b = (torch.randint(-99, 99, shape, dtype=torch.int32) | 1 for _ in range(2))
    agrees(recur, (1,), a, b, torch.zeros_like(a), torch.zeros(shape[1 - axis], dtype=torch.int32))


def test_a_row_in_one_warp_needs_no_shared_memory(agrees, count):
    @ct.kernel
    def sums(x, out):
        ct.store(out, (ct.bid(0), 0), ct.cumsum(ct.load(x, (ct.bid(0), 0), (1, 512)), 1))

    compilation = agrees(sums, (5,), whole(5, 512), whole(5, 512))
    assert count(compilation, thread_ops.shuffle_xor) and not count(compilation, thread_ops.shared_store)


def test_a_very_wide_row_takes_a_cluster(agrees):
    @ct.kernel
    def centre(x, out):
        row = ct.load(x, (ct.bid(0), 0), (1, 65536), padding_mode=ct.PaddingMode.ZERO)
        ct.store(out, (ct.bid(0), 0), row - ct.max(row) + ct.sum(row))

    compilation = agrees(centre, (2,), whole(2, 60000), whole(2, 60000))
    assert compilation.stages[-1].function.team.cluster > 1


@pytest.mark.parametrize("part", [(32, 1), (16, 64), (1, 1), (2, 128)])
def test_pieces_of_a_tile(agrees, part):
    @ct.kernel
    def pieces(x, out, i):
        tile = ct.load(x, (0, 0), (32, 128))
        first = ct.extract(tile, (0, 128 // part[1] - 1), part)
        second = ct.extract(tile, (i % (32 // part[0]), i % (128 // part[1])), part)
        ct.store(out, (0, 0), ct.cat((first, second), 1))

    agrees(pieces, (1,), torch.randn(32, 128), torch.zeros(part[0], 2 * part[1]), 13)


@pytest.mark.parametrize("scale", [1.0, 1e-30, 1e30])
def test_a_shared_divisor_gives_exact_quotients(agrees, count, scale):
    @ct.kernel
    def divide(x, divisors, out):
        at = (ct.bid(0), 0)
        ct.store(out, at, ct.load(x, at, (1, 1024)) / ct.load(divisors, at, (1, 1)))

    x, divisors = (
        torch.randn(64, 1024) * scale,
        torch.randn(64, 1).abs() * torch.logspace(-20, 20, 64)[:, None],
    )
    x[:, :32:8], divisors[-3:, 0] = (
        torch.tensor([0.0, -0.0, torch.inf, 1e-42]),
        torch.tensor([0.0, -3.0, torch.inf]),
    )
    assert count(agrees(divide, (64,), x, divisors, torch.zeros_like(x)), thread_ops.divide_runs)
