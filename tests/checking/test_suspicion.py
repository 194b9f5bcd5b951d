"""Values that are within their tolerance, and yet fail or are suspect."""

import math

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import checking

FAR = "an error far above torch's own"


@ct.kernel
def column_sums(x, out, factor, SUM: ct.Constant):
    total = ct.zeros((1, 256), SUM)
    for row in range(x.shape[0]):
        total += ct.load(x, (row, 0), (1, 256)).astype(SUM)
    ct.store(out, (0, 0), (total.astype(ct.float32) * factor).astype(out.dtype))


@ct.kernel
def through_float8(x, out, factor):
    rounded = ct.load(x, (0,), (2048,)).astype(ct.float8_e4m3fn)
    ct.store(out, (0,), rounded.astype(ct.float32) * factor)


@ct.kernel
def row_sums(x, out, MASKED: ct.Constant[bool]):
    row = ct.load(x, (ct.bid(0), 0), (1, 32))
    if MASKED:
        row = ct.where(ct.arange(32, dtype=ct.int32) < x.shape[1], row, 0.0)
    ct.store(out, (ct.bid(0),), ct.sum(row, axis=1))


@pytest.mark.parametrize(
    ("accumulator", "factor", "status"),
    [(ct.float32, 1.0, "passed"), (ct.bfloat16, 1.0, "suspect"), (ct.float32, 1.004, "failed")],
    ids=["right", "narrow sum", "factor"],
)
def test_a_kernels_own_sloppiness_is_never_green(randn, accumulator, factor, status):
    x, out = randn(128, 256, dtype=torch.bfloat16), randn(1, 256, dtype=torch.bfloat16)
    ct.launch(None, (1,), column_sums, (x, out, factor, accumulator))
    check = tw.check(out, lambda: x.sum(0, keepdim=True))
    assert (check.status, check.passed, check.outputs[0].wrong) == (status, status != "failed", 0)
    if status == "suspect":
        assert check.doubts == [FAR] == tw.check(out, x.sum(0, keepdim=True)).doubts
        assert "128 terms in bfloat16" in check.summary


def test_a_wide_tolerance_does_not_hide_a_factor(randn):
    x, out = randn(2048), randn(2048)
    ct.launch(None, (1,), through_float8, (x, out, 0.95))
    check = tw.check(out, lambda: x.clone())
    assert check.problem == "a consistent wrong factor" and "consistently 0.9" in check.summary
    assert tw.check(out, x, rtol=0.2, atol=0.01).doubts == ["a consistent wrong factor"]


def test_a_tolerance_of_ones_own_accepts_rounding(kernels, randn):
    a, out = randn(64, 64), randn(64, 64)
    ct.launch(None, (1, 1), kernels.matmul, (a, a, out, 64, True))
    assert tw.check(out, lambda: a @ a).doubts == [FAR]
    assert tw.check(out, lambda: a @ a, rtol=0.01, atol=0.05).status == "passed"


def test_equal_values_that_round_alike_are_no_factor():
    tenths = torch.full((256,), 0.1).bfloat16()
    assert tw.check(tenths, lambda: torch.full((256,), 0.1)).status == "passed"


@pytest.mark.parametrize("masked", [False, True])
def test_undefined_padding_is_suspect_only_if_it_reaches_the_result(masked):
    x, out = torch.rand(4, 20), torch.empty(4)
    ct.launch(None, (4,), row_sums, (x.clone(), out, masked))
    check = tw.check(out, lambda: x.sum(1))
    assert check.doubts == ["undefined padding that reaches the result"] * (not masked)


@pytest.mark.parametrize(("value", "doubt"), [(0.0, "all zeros"), (math.nan, "all NaNs or infinities")])
def test_agreeing_on_nothing_is_suspect(value, doubt):
    check = tw.check(torch.full((8,), value), torch.full((8,), value))
    assert check and check.headline == f"Check suspect: {doubt}"


def test_a_tolerance_that_would_accept_zeros_is_suspect(randn):
    shares = randn(8, 1000).softmax(1)
    assert tw.check(shares.clone(), shares, atol=1e-2).doubts == ["a tolerance that would accept zeros"]
    assert tw.check(shares.clone(), shares, atol=1e-5).status == "passed"


@pytest.mark.parametrize("axis", [0, 1])
def test_a_region_of_small_values_is_held_to_its_own_size(randn, axis):
    reference = randn(64, 64)
    reference.select(axis, 5).mul_(1e-8)
    actual = reference * (1 + 1e-7 * randn(64, 64))
    assert tw.check(actual, reference).status == "passed"
    actual.select(axis, 5).mul_(3)
    check = tw.check(actual, reference)
    assert check.doubts == ["small values that are wrong"]
    assert ("actual[5, :]", "actual[:, 5]")[axis] in check.summary


def test_small_values_that_torch_gets_no_better_are_let_be():
    x = torch.linspace(1e-5, 1, 4096) ** 4

    def reference():
        return (1 + x).sqrt() - 1

    assert tw.check(x / ((1 + x).sqrt() + 1), reference).status == "passed"


def test_a_custom_comparison_accepts_ties():
    x = torch.tensor([1.0, 5.0, 5.0, 5.0, 2.0])

    def same_values(actual, expected):
        values, indices = actual
        return torch.equal(values, expected[0]) and torch.equal(x[indices], values)

    values, expected = torch.tensor([5.0, 5.0]), (torch.tensor([5.0, 5.0]), torch.tensor([1, 2]))
    assert not tw.check((values, torch.tensor([3, 1])), expected)
    assert tw.check((values, torch.tensor([3, 1])), expected, compare=same_values).status == "passed"
    check = tw.check((values, torch.tensor([3, 4])), expected, compare=same_values)
    assert [output.passed for output in check.outputs] == [True, False]


def test_a_custom_comparison_may_give_a_mask_or_raise_but_must_discern():
    x = torch.arange(1.0, 5.0)
    y = x + torch.tensor([0, 0, 0.5, 0.01])
    assert tw.check(y, x, compare=lambda a, b: (a - b).abs() < 0.1).outputs[0].elements[0].index == (2,)
    assert not tw.check(y, x, compare=torch.testing.assert_close)
    assert not tw.check(x.clone(), x, compare=lambda a, b: False)
    assert tw.check(x.clone(), x, compare=torch.testing.assert_close).status == "passed"
    assert tw.check(y, x, compare=lambda a, b: None).status == "suspect"
    with pytest.raises(TypeError, match="bool or a mask"):
        tw.check(y, x, compare=lambda a, b: (a - b).max())
    with pytest.raises(ValueError, match="leave out rtol"):
        tw.check(y, x, compare=torch.equal, rtol=0.1)


def test_blocks_that_store_one_tile_are_suspect_unless_they_agree():
    @ct.kernel
    def last(x, out):
        ct.store(out, (0,), ct.load(x, (ct.bid(0),), (16,)))

    for x, doubts in (
        (torch.rand(32), ["blocks that race"]),
        (torch.rand(16).repeat(2), []),
    ):
        out = torch.empty(16)
        ct.launch(None, (2,), last, (x, out))
        assert tw.check(out, x[16:]).doubts == doubts


@ct.kernel
def chunk_sums(x, picks, out, chunks, PICKED: ct.Constant[bool]):
    row = ct.load(picks, (ct.bid(0),), ()) if PICKED else ct.bid(0)
    total = ct.zeros((1, 16), ct.float32)
    for k in range(chunks):
        total += ct.load(x, (row, k), (1, 16), padding_mode=ct.PaddingMode.ZERO)
    ct.store(out, (ct.bid(0), 0), total)


@pytest.mark.filterwarnings("ignore:This .* is out of bounds")
@pytest.mark.parametrize(
    ("blocks", "chunks", "pick", "outside"),
    [(20, 3, None, False), (21, 3, None, True), (20, 4, None, True), (20, 3, 7, False), (20, 3, 20, True)],
    ids=["right", "a block too many", "a trip too many", "right index", "index from memory"],
)
def test_a_tile_outside_its_array_is_suspect_though_the_values_are_right(blocks, chunks, pick, outside):
    x, out, picks = torch.rand(20, 48), torch.empty(20, 16), torch.arange(20, dtype=torch.int32)
    x[7], picks[7] = 0, pick or 7
    ct.launch(None, (blocks,), chunk_sums, (x, picks, out, chunks, pick is not None))
    check = tw.check(out, lambda: x.view(20, 3, 16).sum(1))
    assert check and check.doubts == ["an access outside an array"] * outside
    assert ("lies wholly outside" in check.summary) == outside


def test_a_counter_that_has_moved_on_is_not_taken_for_an_index(device):
    @ct.kernel
    def append(x, count, out):
        ct.store(out, (ct.atomic_add(count, 0, 1),), ct.load(x, (0,), (16,)))

    x, count = torch.rand(16, device=device), torch.zeros(1, dtype=torch.int32, device=device)
    ct.launch(None, (4,), append, (x, count, out := torch.empty(64, device=device)))
    assert tw.check(out, x.repeat(4)).doubts == ["unknown stores"]


def test_indices_that_change_after_the_launch_are_judged_as_they_were():
    @ct.kernel
    def pick(x, rows, out):
        ct.store(out, (0,), ct.load(x, (ct.load(rows, (0,), ()),), (16,)))

    def checked():
        x, rows = torch.arange(32.0), torch.ones(1, dtype=torch.int32)
        ct.launch(None, (1,), pick, (x, rows, out := torch.empty(16)))
        rows += 1
        return tw.check(out, lambda: x[16:] + 0)

    assert "assumes no change to rows" in checked().summary
    with checking.observe_checks(lambda check: None):
        assert checked().status == "passed"


def test_a_narrow_sum_shows_against_a_wider_value(randn):
    x, out = randn(16, 256, dtype=torch.bfloat16), randn(1, 256, dtype=torch.bfloat16)
    for accumulator, doubts in ((ct.float32, []), (ct.bfloat16, [FAR])):
        ct.launch(None, (1,), column_sums, (x, out, 1.0, accumulator))
        assert tw.check(out, x.float().sum(0, keepdim=True)).doubts == doubts


def test_ratios_that_differ_are_not_called_a_factor():
    sums = torch.rand(24, 192).cumsum(1)
    restarted = sums.diff(prepend=0 * sums[:, :1]).view(24, 3, 64).cumsum(2).view(24, 192)
    assert "consistently" not in tw.check(restarted, sums).summary
    assert "consistently 0.3 times" in tw.check(0.3 * sums, sums).summary


def test_scatters_and_work_in_place_must_not_depend_on_the_order_of_blocks():
    @ct.kernel
    def peak(x, out):
        ct.scatter(out, 0, ct.max(ct.load(x, (ct.bid(0),), (16,))))

    @ct.kernel
    def any_peak(x, out):
        ct.scatter(out, 0, ct.max(ct.load(x, (ct.bid(0),), (16,))))  # tw: waive[race]

    @ct.kernel
    def shift(x):
        ct.store(x, (ct.bid(0),), ct.load(x, (ct.bid(0) + 1,), (16,)))

    x, out = torch.arange(1.0, 65), torch.empty(1)
    ct.launch(None, (4,), peak, (x, out))
    assert tw.check(out, x.max()).doubts == ["blocks that race"]
    ct.launch(None, (4,), any_peak, (x, out))
    assert tw.check(out, x.max()).status == "passed"
    expected = x[16:].clone()
    ct.launch(None, (3,), shift, (x,))
    assert tw.check(x[:48], expected).doubts == ["blocks that race"]
