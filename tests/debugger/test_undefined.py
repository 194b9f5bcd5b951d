"""Bad indices, false promises, undefined arithmetic, and infinities."""

import math

import numpy as np
import pytest

import tileworkbench.tile as ct

BOUNDS, ARITHMETIC, NON_FINITE = "out-of-bounds", "undefined-arithmetic", "non-finite"


def test_an_element_offset_as_a_tile_index(blame):
    @ct.kernel
    def invert(x, out):
        tile = ct.load(x, (ct.bid(0) * 16,), (16,))
        ct.store(out, (ct.bid(0),), 1 / tile)

    finding = blame(invert, (4,), (np.ones(64), np.ones(64)), (BOUNDS, "ct.load"))
    assert finding.block == (1, 0, 0) and "if 16 is an element offset, pass 1" in finding.fix


def test_one_wrong_index_on_two_lines_is_one_finding(blame):
    @ct.kernel
    def copy(x, out):
        start = ct.bid(0) * 16
        tile = ct.load(x, (start,), (16,))
        ct.store(out, (start,), tile)

    finding = blame(copy, (4,), (np.ones(64), np.ones(64)), (BOUNDS, "ct.load"))
    assert finding.lines == (finding.line, finding.line + 1)


def test_an_element_offset_as_a_sub_tile_index(blame):
    @ct.kernel
    def halves(x, out):
        tile = ct.load(x, (0,), (16,))
        for i in range(2):
            half = ct.extract(tile, (i * 8,), (8,))
            ct.store(out, (i,), ct.log(half))

    assert "sub-tiles" in blame(halves, (1,), (np.ones(16), np.ones(16)), (BOUNDS, "ct.extract")).fix


def test_unchecked_tiles_past_the_edge(blame):
    @ct.kernel
    def total(x, out):
        tile = ct.load(x, (ct.bid(0),), (16,), check_bounds=False)
        ct.scatter(out, ct.bid(0), ct.sum(tile))

    blame(total, (2,), (np.ones(32), np.ones(2)))
    finding = blame(total, (2,), (np.ones(20), np.ones(2)), (BOUNDS, "check_bounds"))
    assert (finding.block, finding.element) == ((1, 0, 0), (4,))


def test_an_unchecked_scatter_past_the_edge_is_not_also_a_race(blame):
    @ct.kernel
    def fill(out):
        ct.scatter(out, (ct.bid(0), ct.arange(32, dtype=ct.int32)), 1.0, check_bounds=False)

    blame(fill, (3,), (np.ones((3, 32)),))
    assert blame(fill, (3,), (np.ones((3, 20)),), (BOUNDS, "ct.scatter")).element == (20,)


def test_an_unchecked_index_that_lands_in_the_next_row(blame):
    @ct.kernel
    def first_row(x, out, width):
        columns = ct.arange(32, dtype=ct.int32)
        ct.store(out, (0,), ct.gather(x, (0, columns), mask=columns < width, check_bounds=False))

    blame(first_row, (1,), (np.ones((3, 20)), np.ones(32), 20))
    finding = blame(first_row, (1,), (np.ones((3, 20)), np.ones(32), 21), (BOUNDS, "ct.gather"))
    assert finding.element == (20,)


@pytest.mark.parametrize("divisor", [8, 12, 3])
def test_a_false_promise(blame, divisor):
    @ct.kernel
    def shifted(out, n):
        start = ct.assume_divisible_by(n, divisor)
        ct.scatter(out, start, 1.0)

    blame(shifted, (1,), (np.ones(32), 24))
    finding = blame(shifted, (1,), (np.ones(32), 20), ("broken-assumption", "assume_divisible_by"))
    assert f"divisible by {divisor}, but it is 20" in finding.message


def elementwise(function):
    @ct.kernel
    def kernel(x, y, out):
        a = ct.load(x, (ct.bid(0),), (4,), padding_mode=ct.PaddingMode.ZERO)
        b = ct.load(y, (ct.bid(0),), (4,), padding_mode=ct.PaddingMode.ZERO)
        ct.store(out, (ct.bid(0),), function(a, b).astype(out.dtype))

    return kernel


@pytest.mark.parametrize(
    ("function", "bad", "words"),
    [
        (lambda a, b: a // b, 0, "by zero"),
        (lambda a, b: a % b, 0, "by zero"),
        (lambda a, b: (a * -(2**31)) // b, -1, "overflows"),
        (lambda a, b: a << b, 32, "by 32"),
        (lambda a, b: (b * 1e6).astype(ct.int32), 9999, "cannot hold"),
    ],
)
def test_undefined_arithmetic(blame, function, bad, words):
    x, y, out = np.ones((3, 7), np.int32)
    blame(elementwise(function), (2,), (x, y, out))
    y[6] = bad
    finding = blame(elementwise(function), (2,), (x, y, out), (ARITHMETIC, "lambda"))
    assert (finding.block, finding.element) == ((1, 0, 0), (2,)) and words in finding.message


def test_a_guarded_division_is_no_finding(blame):
    x, y, out = np.zeros((3, 4), np.int32)
    blame(elementwise(lambda a, b: ct.where(b != 0, a // b, 0)), (1,), (x, y, out))
    blame(elementwise(lambda a, b: ct.where(b != 0, a / b, 0)), (1,), (x, y, out))


@ct.kernel
def attention(q, k, out, ACC: ct.Constant, shift):
    queries, keys = ct.load(q, (0, 0), (16, 16)), ct.load(k, (0, 0), (16, 16))
    scores = ct.mma(queries, keys, ct.zeros((16, 16), ACC))
    position = ct.arange(16, dtype=ct.int32)
    scores = scores * 2 + ct.where(position[:, None] >= position + shift, 0.0, -math.inf).astype(ACC)
    weights = ct.exp(scores - ct.max(scores, axis=1, keepdims=True))
    ct.store(out, (0, 0), weights / ct.sum(weights, axis=1, keepdims=True))


def test_float16_scores_that_overflow_blame_the_first_op(blame):
    q, k = np.full((2, 16, 16), 50, np.float16)
    q[5] = 100
    out = np.zeros((16, 16), np.float32)
    finding = blame(attention, (1,), (q, k, out, ct.float16, 0), (NON_FINITE, "ct.mma"))
    assert finding.element == (5, 0) and "float32" in finding.fix
    blame(attention, (1,), (q, k, out, ct.float32, 0))


def test_a_row_that_is_masked_whole_makes_nan(blame):
    q, k, out = np.ones((3, 16, 16), np.float32)
    blame(attention, (1,), (q, k, out, ct.float32, 1), (NON_FINITE, "scores - ct.max"))


@pytest.mark.parametrize("given", [np.inf, np.nan])
def test_what_the_arguments_bring_is_not_the_kernels_doing(blame, given):
    x, y, out = np.full((3, 4), given, np.float32)
    blame(elementwise(lambda a, b: a * 2 + b), (1,), (x, y, out))


def test_a_new_nan_from_infinite_arguments_is_the_kernels_doing(blame):
    x, y, out = np.full((3, 4), -np.inf, np.float32)
    finding = blame(elementwise(lambda a, b: ct.exp(a - b)), (1,), (x, y, out), (NON_FINITE, "a - b"))
    assert "subtraction makes nan from -inf and -inf" in finding.message


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: 1 / (1 + ct.exp(a)),
        lambda a, b: a / (1 + ct.exp2(a * 2)),
        lambda a, b: 1 - 2 / (ct.exp(a).astype(ct.float32) + 1),
        lambda a, b: ct.where(ct.exp(a) > b, a, b),
        lambda a, b: a + ct.log(b),
    ],
    ids=["sigmoid", "silu", "tanh", "comparison", "log of zero"],
)
def test_an_infinity_that_gives_the_right_answer(blame, function, dtype):
    blame(elementwise(function), (1,), (np.full(4, 100, dtype), np.zeros(4, dtype), np.zeros(4, dtype)))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: ct.exp(a - 12) / (ct.exp(a - 12) + ct.exp(a - 11)),
        lambda a, b: ct.exp(a) / (1 + ct.exp(a)),
        lambda a, b: b * ct.log(b),
        lambda a, b: -ct.log(b),
        lambda a, b: ct.log(b - a),
    ],
    ids=["large over infinite", "infinite over infinite", "entropy", "infinite loss", "log of negative"],
)
def test_an_infinity_that_does_not(blame, function):
    args = np.full(4, 100, np.float32), np.zeros(4, np.float32), np.zeros(4, np.float32)
    blame(elementwise(function), (1,), args, (NON_FINITE, "lambda"))


def test_a_negative_step_at_run_time(blame):
    @ct.kernel
    def walk(out, first, end, step):
        for i in range(first, end, step):
            ct.scatter(out, i, 1.0)

    finding = blame(walk, (1,), (np.ones(20), 18, -1, -3), ("broken-assumption", "range"))
    assert "range(18, -1, -3)" in finding.message
    blame(walk, (1,), (np.ones(20), 18, 2, 3))


def test_an_overflow_counts_even_if_the_result_is_finite(blame):
    x, y, out = np.full((3, 4), 300, np.float16)
    blame(elementwise(lambda a, b: b / ct.sum(a * a)), (1,), (x, y, out), (NON_FINITE, "lambda"))
    blame(elementwise(lambda a, b: ct.minimum(ct.exp(a), b)), (1,), (x, y, out))


def test_the_run_goes_on_after_a_failed_assertion(blame):
    @ct.kernel
    def both(x):
        ct.assert_(ct.bid(0) < 2, "too many blocks")
        ct.scatter(x, ct.bid(0), 1 // (3 - ct.bid(0)))

    finding = blame(both, (4,), (np.ones(4, np.int32),), ("assertion", "assert_"), (ARITHMETIC, "//"))
    assert "too many blocks" in finding.message and finding.block == (2, 0, 0)
