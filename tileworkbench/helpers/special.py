"""The error function, from two polynomials that were fitted for the smallest largest error in its value."""

import struct

import tileworkbench.tile as ct

# Coefficients come lowest power first. Up to 1, erf(x) / x - 1 is a polynomial in x * x. From there to the
# point where erf rounds to 1, log(1 - erf(x)) is a polynomial in x - 1.
# fmt: off
_SINGLE = (
    (0.12837916591226747, -0.3761262712519426, 0.11283600049862656, -0.02685443917593687,
     0.005189524859669084, -0.0008020747881734405, 7.888807536825545e-05),
    (-1.8496055164467615, -2.638966818966933, -0.8431182964115386, -0.0415008653389641,
     0.009891220499733617, -0.001826425977644756, 0.00018564816480700518),
    4.0,
)
_DOUBLE = (
    (0.12837916709551256, -0.3761263890318355, 0.11283791670945247, -0.026866170643275133,
     0.005223977607415066, -0.0008548325989315777, 0.00012055295309693604, -1.4924744466207702e-05,
     1.644751536175961e-06, -1.620915898328415e-07, 1.3722906232195151e-08, -7.801063583358443e-10),
    (-1.8496055099332485, -2.638967514234725, -0.8431072563621934, -0.04156109796656629,
     0.010033824549282573, -0.001977897213452309, 0.00023730009740441035, 2.6341534730169517e-05,
     -2.7286830594620707e-05, 9.794065132271998e-06, -2.2566823653211083e-06, 2.975994469452125e-07,
     7.711970238105569e-09, -1.3799261638359315e-08, 3.1923464530470994e-09, -3.6190621443136786e-10,
     1.7367328951580243e-11),
    6.0,
)
# fmt: on
_NO_FLOATS = (ct.bool_, ct.int8, ct.int16, ct.int32, ct.int64, ct.uint8, ct.uint16, ct.uint32, ct.uint64)


def _bits(numbers: tuple[float, ...]) -> tuple[int, ...]:
    return struct.unpack(f"{len(numbers)}q", struct.pack(f"{len(numbers)}d", *numbers))


# cuTile would round a float literal to float32 even where it meets float64.
_DOUBLE_BITS = _bits(_DOUBLE[0]), _bits(_DOUBLE[1]), _DOUBLE[2]


def _constant(number: float, dtype: ct.DType) -> ct.Tile:
    return ct.bitcast(ct.int64(number), dtype) if dtype == ct.float64 else ct.float32(number)


def _polynomial(coefficients: tuple[float, ...], x: ct.Tile) -> ct.Tile:
    total = _constant(coefficients[-1], x.dtype)
    for coefficient in ct.static_iter(coefficients[-2::-1]):
        total = total * x + _constant(coefficient, x.dtype)
    return total


def erf(x: ct.Tile) -> ct.Tile:
    """The error function of each element, as exact GELU needs it, to within 2 units in the last place.

    Narrow floats are computed in float32 and rounded once. Integers give float32.

    >>> print(f"{helpers.erf(ct.astile((-0.5, 2.0), dtype=ct.float32)):.6f}")
    [-0.520500, 0.995322]
    """
    if ct.static_eval(isinstance(x, int | float)):
        x = ct.astype(x, ct.float32)
    double = x.dtype == ct.float64
    near, far, end = _DOUBLE_BITS if double else _SINGLE
    wide = ct.astype(x, ct.float64 if double else ct.float32)
    small = wide + wide * _polynomial(near, wide * wide)
    large = 1.0 - ct.exp(_polynomial(far, ct.minimum(ct.abs(wide), end) - 1.0))
    result = ct.where(ct.abs(wide) >= 1.0, ct.where(wide < 0.0, -large, large), small)
    return result if ct.static_eval(x.dtype in _NO_FLOATS) else result.astype(x.dtype)
