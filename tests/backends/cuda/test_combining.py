import pytest
import torch

import tileworkbench.tile as ct
from tileworkbench import runtime
from tileworkbench.ir import ops, thread_ops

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


@pytest.fixture(params=[1, 4, 256])
def shared(request):
    """How many neighbours have one divisor."""
    return request.param


@pytest.fixture
def divides_exactly(agrees, count, shared):
    """Compares the bits of all quotients but NaN. A block has 1,024 of them."""

    @ct.kernel
    def divide(x, divisors, out):
        quotients = (
            ct.load(x, (ct.bid(0), 0), (1024 // shared, shared))
            / ct.load(divisors, ct.bid(0), (1024 // shared,))[:, None]
        )
        ct.store(out, (ct.bid(0), 0), ct.where(quotients == quotients, ct.bitcast(quotients, ct.int32), -1))

    def check(x, divisors):
        x = x.view(-1, shared)
        compilation = agrees(divide, (x.numel() // 1024,), x, divisors, torch.zeros_like(x).int())
        assert count(compilation, thread_ops.divide_runs)

    return check


def test_quotients_by_nothing_but_zeros_are_exact(divides_exactly, shared):
    x = torch.tensor([1.5, -2.0, 0.0, -0.0, torch.inf, -torch.inf, torch.nan, 1e-42]).repeat(256)
    divides_exactly(x[torch.randperm(2048)], torch.randn(2048 // shared) * 0)


def test_quotients_of_any_bits_are_exact(divides_exactly, shared):
    def numbers(size):
        """A quarter each: any bits, ordinary numbers, those with zeros of both signs, and a wide range."""
        bits, ordinary = torch.randint(-(1 << 31), 1 << 31, (size // 4,)).int(), torch.randn(3, size // 4)
        ordinary[1] *= torch.rand(size // 4) < 0.9
        ordinary[2] *= 2 ** torch.linspace(-149, 127, size // 4)
        return torch.cat([bits.view(torch.float32), *ordinary])

    divides_exactly(numbers(1 << 16).repeat(4), numbers((1 << 18) // shared))


def test_quotients_at_the_limits_of_the_quick_way_are_exact(divides_exactly, shared):
    """Each pair has a block to itself, so that no other pair sends it the slow way."""
    powers = 2.0 ** torch.tensor([-126, -116, -79, 0, 36, 40, 127])
    sizes = torch.cat([powers, powers * (1 - 2**-24), torch.tensor([0, 2**-149, 1.5 * 2**-81, torch.inf])])
    numbers = torch.cat([sizes, -sizes, torch.tensor([torch.nan])])
    x, divisors = torch.cartesian_prod(numbers, numbers).T
    divides_exactly(x.repeat_interleave(1024), divisors.repeat_interleave(1024 // shared))


@pytest.mark.parametrize("scale", [1.0, 2.0**-100])
def test_quotients_almost_halfway_between_two_floats_are_exact(divides_exactly, shared, scale):
    """The largest divisors of 24 bits also need the hardware's reciprocal to err in the right direction."""
    pairs = []
    for divisor in range((1 << 24) - 2047, 1 << 24, 2):
        inverse = pow(divisor, -1, 1 << 25)
        halfway = max(inverse, (1 << 25) - inverse)
        pairs.append((round(divisor * halfway / (1 << 25)), divisor))
    x, divisors = (torch.tensor(pairs) * scale).T
    divides_exactly(x.repeat_interleave(shared), divisors.contiguous())


@ct.kernel
def invert(x, out):
    inverses = 1.0 / ct.load(x, ct.bid(0), (1024,))
    ct.store(out, ct.bid(0), ct.where(inverses == inverses, ct.bitcast(inverses, ct.int32), -1))


def test_reciprocals_at_the_limits_of_the_quick_way_are_exact(agrees, count):
    """Each number has a block to itself, so that no other sends it the slow way."""
    powers = 2.0 ** torch.tensor([-149, -128, -127, -126, 0, 125, 126, 127])
    sizes = torch.cat([powers, powers * (1 - 2**-24), powers * (1 + 2**-23), torch.tensor([0, torch.inf])])
    x = torch.cat([sizes, -sizes, torch.tensor([torch.nan])]).repeat_interleave(1024)
    x = torch.cat([x, x[torch.randperm(len(x))]])
    assert count(agrees(invert, (len(x) // 1024,), x, torch.zeros_like(x).int()), thread_ops.reciprocals)


@pytest.mark.gpu
def test_the_reciprocal_of_every_float_is_exact():
    """A quotient in float64 rounds to the same float32 as the exact one does."""
    size = 1 << 24
    for first in range(-(1 << 31), 1 << 31, size):
        x = torch.arange(first, first + size, device="cuda").int().view(torch.float32)
        out, expected = torch.empty_like(x, dtype=torch.int32), (1 / x.double()).float()
        with runtime.compile_options(backend="cuda", fallback=False):
            ct.launch(None, (size // 1024,), invert, (x, out))
        assert torch.equal(out, torch.where(expected.isnan(), -1, expected.view(torch.int32))), first


def reductions(compilation):
    return sum(op.spec is ops.reduce for op in compilation.stages[-3].function.ops)


@pytest.mark.parametrize("axes", [None, (0, 1), (0, 3), (1, 3), (0, 2, 3)])
@pytest.mark.parametrize("keepdims", [False, True])
def test_a_reduction_along_several_axes_is_one(agrees, axes, keepdims):
    @ct.kernel
    def centre(x, out):
        total = ct.sum(ct.load(x, (0, 0, 0, 0), (4, 8, 1, 16)), axes, keepdims=keepdims)
        ct.store(out, 0, total.reshape((-1,)))

    assert reductions(agrees(centre, (1,), whole(4, 8, 1, 16), torch.zeros(32))) == 1


def test_reductions_stay_apart_unless_they_are_the_same_work(agrees):
    @ct.kernel
    def nested(x, out):
        tile = ct.load(x, (0, 0), (8, 64))
        ct.store(out, 0, ct.max(ct.sum(tile, 1)))
        rows = ct.sum(tile * 2, 1)
        ct.store(out, 1, ct.sum(rows))
        peaks = ct.max(tile, 0)
        ct.store(out, 2, ct.max(peaks) + ct.min(peaks))

    assert reductions(agrees(nested, (1,), whole(8, 64), torch.zeros(3))) == 7


@pytest.mark.parametrize("shape", [(4, 256), (32, 64), (8, 4096), (256, 4)])
def test_lanes_deal_out_the_rows_that_they_share(agrees, shape):
    @ct.kernel
    def scale(x, out, places):
        rows = ct.load(x, (0, 0), shape, padding_mode=ct.PaddingMode.ZERO)
        ct.store(out, (0, 0), rows * ct.sqrt(ct.sum(rows * rows, 1, keepdims=True)))
        ct.store(places, 0, ct.argmin(rows, 1))

    x = whole(shape[0], shape[1] - 1)
    agrees(scale, (1,), x, torch.zeros_like(x), torch.zeros(shape[0], dtype=torch.int32))


def test_sixteen_rows_in_a_warp_take_sixteen_shuffles(agrees):
    @ct.kernel
    def sums(x, out):
        ct.store(out, 0, ct.sum(ct.load(x, (0, 0), (16, 64), padding_mode=ct.PaddingMode.ZERO), 1))

    function = agrees(sums, (1,), whole(16, 49), torch.zeros(16)).stages[-1].function
    assert sum(op.result.type.size for op in function.ops if op.spec is thread_ops.shuffle_xor) <= 16


@pytest.mark.parametrize("nan_wins", [False, True])
@pytest.mark.parametrize("position", [ct.argmax, ct.argmin])
def test_the_first_of_equal_elements_is_found_among_nans(agrees, position, nan_wins):
    @ct.kernel
    def find(x, out):
        ct.store(out, ct.bid(0), position(ct.load(x, (ct.bid(0), 0), (1, 1024)), 1, propagate_nan=nan_wins))

    x = whole(6, 1024).bfloat16()
    x[0], x[1, :700], x[2, 5::7], x[3, 1:] = torch.nan, torch.nan, torch.nan, 0
    agrees(find, (6,), x, torch.zeros(6, dtype=torch.int32))


def test_all_threads_get_the_same_one_of_two_zeros(agrees):
    @ct.kernel
    def signs(x, out):
        row = ct.load(x, 0, (256,))
        largest = ct.reduce(row, 0, lambda a, b: ct.where((a > b) | (a != a), a, b), float("-inf"))
        bits = ct.bitcast(ct.where(row == 0, largest, row), ct.int32)
        ct.store(out, 0, ct.max(bits) == ct.min(bits))

    agrees(signs, (1,), whole(256) * 0, torch.zeros(1, dtype=torch.bool))


@pytest.mark.parametrize("step", [1, -1, 1 << 23])
def test_a_tie_break_on_indices_that_fall_or_wrap_is_computed(agrees, step):
    def first_largest(a, i, b, j):
        left = (a > b) | ((a == b) & (i < j))
        return ct.where(left, a, b), ct.where(left, i, j)

    @ct.kernel
    def find(x, out):
        pairs = ct.load(x, 0, (1024,)), ct.arange(1024, dtype=ct.int32) * step
        ct.store(out, 0, ct.reduce(pairs, 0, first_largest, (-99, 0))[1])

    agrees(find, (1,), torch.ones(1024, dtype=torch.int32), torch.zeros(1, dtype=torch.int32))


@pytest.mark.parametrize(
    ("divisor", "divides"), [(-8.0, False), (2.0**-20, False), (2.0**127, True), (3.0, True)]
)
def test_only_a_power_of_two_is_divided_by_with_a_product(agrees, count, divisor, divides):
    @ct.kernel
    def divide(x, out):
        ct.store(out, 0, ct.load(x, 0, (256,)) / divisor)

    x = torch.randn(256) * torch.logspace(-44, 38, 256)
    assert bool(count(agrees(divide, (1,), x, torch.zeros_like(x)), thread_ops.divide_runs)) == divides


@pytest.mark.parametrize("nan_wins", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_maxima_and_minima_treat_nan_as_told(agrees, dtype, nan_wins):
    @ct.kernel
    def extremes(x, y, out):
        a, b = ct.load(x, 0, (64,)), ct.load(y, 0, (64,))
        ct.store(out, 0, ct.maximum(a, b, propagate_nan=nan_wins))
        ct.store(out, 1, ct.minimum(a, b, propagate_nan=nan_wins))

    numbers = torch.tensor([torch.nan, -torch.inf, -1.5, 0.0, 1e-7, 1e-39, 3.0, torch.inf], dtype=dtype)
    agrees(extremes, (1,), numbers.repeat(8), numbers.repeat_interleave(8), torch.zeros(128, dtype=dtype))


@pytest.mark.toolchain
def test_the_largest_block_takes_every_register_before_it_spills(agrees):
    @ct.kernel
    def totals(x, y, out):
        a, b = ct.zeros((32, 1024), ct.int32), ct.zeros((32, 1024), ct.int32)
        for i in range(x.shape[0] // 32):
            a, b = a + ct.load(x, (i, 0), (32, 1024)), b + ct.load(y, (i, 0), (32, 1024))
        ct.store(out, 0, ct.sum(a, 0) * ct.sum(b, 0))

    x, y = torch.randint(9, (2, 64, 1024), dtype=torch.int32)
    assert agrees(totals, (1,), x, y, x[0].clone()).resources.registers == 64
