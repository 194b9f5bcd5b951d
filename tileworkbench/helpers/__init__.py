"""Functions that kernels often need and the language lacks, written in the language itself.

Call them inside a kernel. They use only cuTile's public names, so cuTile compiles them too: copy this folder
and import `cuda.tile` as `ct` in each file.
"""

from .moving import flip, narrow, roll, shift
from .random import philox, rand, randint, randn
from .sorting import argsort, sort, topk
from .special import erf

__all__ = [
    "argsort", "erf", "flip", "narrow", "philox", "rand", "randint", "randn", "roll", "shift", "sort", "topk",
]  # fmt: skip
