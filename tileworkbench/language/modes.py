"""The language's choices of rounding, padding and memory ordering."""

from enum import Enum


class RoundingMode(Enum):
    """How an op rounds its result.

    `RN` is to nearest with ties to even, `RA` with ties away from zero. `RZ`, `RM` and `RP` go towards
    zero, minus infinity and plus infinity. `RZI` drops the fraction. `FULL` and `APPROX` choose between the
    accurate and the fast form of a function.
    """

    RN = "nearest_even"
    RZ = "zero"
    RM = "negative_inf"
    RP = "positive_inf"
    RA = "nearest_away"
    FULL = "full"
    APPROX = "approx"
    RZI = "nearest_int_to_zero"


class PaddingMode(Enum):
    """What a load yields where its tile hangs over the edge of the array. `UNDETERMINED` may be anything."""

    UNDETERMINED = "undetermined"
    ZERO = "zero"
    NEG_ZERO = "neg_zero"
    NAN = "nan"
    POS_INF = "pos_inf"
    NEG_INF = "neg_inf"


class MemoryOrder(Enum):
    """How an access is ordered against other blocks.

    `WEAK` is an ordinary access, and `RELAXED` is atomic but orders nothing. A block that reads with
    `ACQUIRE` what another wrote with `RELEASE` also sees all that the other wrote before. `ACQ_REL` is both.
    """

    WEAK = "weak"
    RELAXED = "relaxed"
    ACQUIRE = "acquire"
    RELEASE = "release"
    ACQ_REL = "acq_rel"


class MemoryScope(Enum):
    """Who observes a `MemoryOrder`: this block, this GPU or the whole system. `NONE` goes with `WEAK`."""

    NONE = "none"
    BLOCK = "block"
    CLUSTER = "cluster"
    DEVICE = "device"
    SYS = "sys"
