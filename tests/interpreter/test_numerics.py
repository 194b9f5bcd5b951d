"""Rounding and the NumPy functions of pure ops, against NumPy's own casts and exact fractions."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest

from tileworkbench.ir import Value, make_op, ops, semantics, types
from tileworkbench.ir.numerics import from_bits, held_dtype, rounded, stored_dtype, to_bits

NARROW = [types.f16, types.bf16, types.f8E4M3FN, types.f8E5M2, types.f4E2M1FN]
DIRECTED = ["zero", "negative_inf", "positive_inf"]


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def apply(spec, element, *operands, to=None, **attrs):
    arrays = [np.array(x, held_dtype(element))[None] for x in operands]
    shape = arrays[0].shape[1:]
    inputs = [Value(types.tile(element, shape)) for _ in arrays]
    op = make_op(spec, [Value(types.tile(to or element, shape))], *inputs, **attrs)
    return semantics.evaluate(op, *arrays)[0]


def every_value(element):
    return from_bits(np.arange(1 << element.bits).astype(f"u{max(element.bits // 8, 1)}"), element)


def assert_identical(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(*(np.signbit(x) & ~np.isnan(x) for x in (actual, np.asarray(expected))))


@pytest.mark.parametrize("element", NARROW, ids=str)
def test_nearest_even_agrees_with_the_cast_at_every_value_and_tie(element):
    values = np.unique(every_value(element)[np.isfinite(every_value(element))]).astype(np.float64)
    ties = ((values[1:] + values[:-1]) / 2).astype(np.float32)
    edges = [0.0, -0.0, 1e-45, -1e-45, 65519.99, 65520, 3.4e38, -3.4e38]
    x = np.concatenate([values, ties, np.nextafter(ties, 9e9), np.nextafter(ties, -9e9), edges], dtype="f4")
    expected = x.astype(stored_dtype(element)).astype(np.float32)
    assert_identical(rounded(x, element), expected)
    assert_identical(rounded(x.astype(np.float64), element), expected)


def test_float64_is_rounded_once():
    just_above_a_tie = np.array([1 + 2**-8 + 2**-40])
    assert rounded(just_above_a_tie, types.bf16).tolist() == [1 + 2**-7]


@pytest.mark.parametrize("element", [*NARROW, types.f8E8M0FNU, types.f8E5M3FNU, types.i4], ids=str)
def test_every_bit_pattern_survives_a_round_trip(element):
    assert to_bits(every_value(element), element).tolist() == list(range(1 << element.bits))


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("nearest_even", [1, -1, np.inf]),
        ("nearest_away", [1 + 2**-10, -1 - 2**-10, np.inf]),
        ("zero", [1, -1, 65504]),
        ("negative_inf", [1, -1 - 2**-10, 65504]),
        ("positive_inf", [1 + 2**-10, -1, np.inf]),
    ],
)
def test_conversion_modes(mode, expected):
    x = [1 + 2**-11, -1 - 2**-11, 1e6]
    assert apply(ops.ftof, types.f32, x, to=types.f16, rounding=mode).tolist() == expected
    assert apply(ops.ftof, types.f32, x[:2], to=types.tf32, rounding=mode).tolist() == expected[:2]


def test_conversion_to_float8_saturates():
    x = [np.inf, -1e10, 470, np.nan]
    assert_identical(apply(ops.ftof, types.f32, x, to=types.f8E4M3FN), [448, -448, 448, np.nan])
    assert_identical(apply(ops.ftof, types.f32, x, to=types.f8E5M2), [57344, -57344, 448, np.nan])
    assert apply(ops.itof, types.i32, [1000, -7], to=types.f8E4M3FN).tolist() == [448, -7]


def test_scales_are_powers_of_two():
    x = [0, 0.75, 3, 4]
    assert apply(ops.ftof, types.f32, x, to=types.f8E8M0FNU, rounding="zero").tolist() == [2**-127, 0.5, 2, 4]
    assert apply(ops.ftof, types.f32, x[1:], to=types.f8E8M0FNU, rounding="positive_inf").tolist() == [
        1,
        4,
        4,
    ]


@pytest.mark.parametrize("element", [types.f32, types.f64], ids=str)
@pytest.mark.parametrize("mode", DIRECTED)
@pytest.mark.parametrize(
    ("spec", "exact"),
    [
        (ops.addf, operator.add),
        (ops.subf, operator.sub),
        (ops.mulf, operator.mul),
        (ops.divf, operator.truediv),
        (ops.fma, lambda x, y, z: x * y + z),
    ],
)
def test_directed_arithmetic_gives_the_neighbour_on_the_right_side(spec, exact, mode, element):
    random = np.random.default_rng(0)
    shape = len(spec.operands), 60
    operands = np.ldexp(random.normal(size=shape), random.integers(-40, 40, shape)).astype(
        held_dtype(element)
    )
    for result, *given in zip(apply(spec, element, *operands, rounding=mode), *operands):
        true = exact(*(Fraction(float(x)) for x in given))
        up = mode == "positive_inf" or (mode == "zero" and true < 0)
        beyond = np.nextafter(result, result.dtype.type(-np.inf if up else np.inf))
        near, far = Fraction(float(result)), Fraction(float(beyond))
        assert far < true <= near if up else near <= true < far


def test_directed_square_roots_bracket_the_root():
    low, high = (apply(ops.sqrt, types.f64, [2, 4], rounding=mode) for mode in DIRECTED[1:])
    assert Fraction(low[0]) ** 2 < 2 < Fraction(high[0]) ** 2 and high[0] == math.nextafter(low[0], 2)
    assert low[1] == high[1] == 2


def test_directed_overflow_and_cancellation():
    largest = np.finfo(np.float64).max
    assert apply(ops.mulf, types.f64, [largest, np.inf], [2, 2], rounding="zero").tolist() == [
        largest,
        np.inf,
    ]
    assert_identical(apply(ops.subf, types.f32, [1], [1], rounding="negative_inf"), [-0.0])


@pytest.mark.parametrize(("element", "bits"), [(types.f16, 6), (types.f32, 13), (types.f64, 30)])
def test_fma_rounds_once(element, bits):
    assert apply(ops.fma, element, [1 + 2**-bits], [1 - 2**-bits], [-1]).tolist() == [-(2 ** (-2 * bits))]


def test_flush_to_zero_takes_operands_and_results():
    x, y = [1e-40, -1e-20, 2], [1e10, 1e-20, 3]
    assert_identical(apply(ops.mulf, types.f32, x, y, flush_to_zero=True), [0.0, -0.0, 6])
    assert apply(ops.mulf, types.f32, x, y).all()


def test_maximum_orders_zeros_and_skips_nan():
    x, y = [0.0, -0.0, np.nan], [-0.0, 0.0, 1]
    assert_identical(apply(ops.maxf, types.f32, x, y), [0.0, 0.0, 1])
    assert_identical(apply(ops.minf, types.f32, x, y, propagate_nan=True), [-0.0, -0.0, np.nan])


@pytest.mark.parametrize(
    ("mode", "whole"), [("zero", math.trunc), ("negative_inf", math.floor), ("positive_inf", math.ceil)]
)
def test_integer_division(mode, whole):
    x, y = np.array([(a, b) for a in range(-128, 128, 5) for b in (-128, -7, 1, 3, 127)]).T
    assert apply(ops.divi, types.i8, x, y, rounding=mode).tolist() == [whole(a / b) for a, b in zip(x, y)]


@pytest.mark.parametrize("element", [types.i8, types.i32, types.i64], ids=str)
def test_high_half_of_a_product(element):
    x, y = np.random.default_rng(0).integers(0, 1 << element.bits, (2, 50), f"u{element.bits // 8}")
    high = apply(ops.mulhii, element, *(z.view(held_dtype(element)) for z in (x, y)))
    assert high.view(x.dtype).tolist() == [int(a) * int(b) >> element.bits for a, b in zip(x, y)]
