"""The tile language, under cuTile's public names: `import tileworkbench.tile as ct`."""

from ..frontend.library import unsupported as _unsupported
from ..frontend.library.arithmetic import (
    add,
    bitwise_and,
    bitwise_lshift,
    bitwise_or,
    bitwise_rshift,
    bitwise_xor,
    cdiv,
    divmod,
    equal,
    floordiv,
    greater,
    greater_equal,
    less,
    less_equal,
    maximum,
    minimum,
    mod,
    mul,
    not_equal,
    pow,
    sub,
    truediv,
    where,
    wrapping_add,
    wrapping_mul,
    wrapping_sub,
)
from ..frontend.library.arrays import load, load_advanced_indexing, num_tiles, store, store_advanced_indexing
from ..frontend.library.atomics import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xchg,
    atomic_xor,
)
from ..frontend.library.compile_time import (
    function,
    static_assert,
    static_eval,
    static_exception,
    static_iter,
)
from ..frontend.library.creation import (
    arange,
    astile,
    astype,
    bitcast,
    full,
    ones,
    pack_to_bytes,
    unpack_from_bytes,
    zeros,
)
from ..frontend.library.functions import (
    abs,
    atan2,
    bitwise_not,
    ceil,
    cos,
    cosh,
    exp,
    exp2,
    floor,
    isnan,
    log,
    log2,
    negative,
    rsqrt,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
)
from ..frontend.library.grid import (
    assert_,
    assume_divisible_by,
    bid,
    grid_dependency_control_launch_dependents,
    grid_dependency_control_wait,
    num_blocks,
)
from ..frontend.library.pointers import gather, scatter
from ..frontend.library.printing import print_ as print
from ..frontend.library.printing import printf
from ..frontend.library.products import matmul, mma, mma_scaled
from ..frontend.library.reductions import argmax, argmin, cumprod, cumsum, max, min, prod, reduce, scan, sum
from ..frontend.library.shapes import (
    broadcast_to,
    cat,
    expand_dims,
    extract,
    insert,
    permute,
    reshape,
    transpose,
)
from ..frontend.python.static import ensure_constant
from ..frontend.values import Array, RawArrayMemory, Slice, Tile, TiledView
from ..ir.errors import (
    StaticException,
    TileCompilerExecutionError,
    TileCompilerTimeoutError,
    TileError,
    TileInternalError,
    TileRecursionError,
    TileStaticAssertionError,
    TileStaticEvalError,
    TileSyntaxError,
    TileTypeError,
    TileUnsupportedFeatureError,
    TileValueError,
)
from ..language.annotations import (
    ArrayAnnotation,
    Constant,
    ConstantAnnotation,
    IndexedWithInt64,
    ListAnnotation,
    ScalarInt64,
)
from ..language.dtypes import (
    DType,
    bfloat16,
    bool_,
    float4_e2m1fn,
    float8_e4m3fn,
    float8_e5m2,
    float8_e5m3fnu,
    float8_e8m0fnu,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    tfloat32,
    uint8,
    uint16,
    uint32,
    uint64,
)
from ..language.hints import ByTarget
from ..language.modes import MemoryOrder, MemoryScope, PaddingMode, RoundingMode
from ..runtime import Kernel as kernel
from ..runtime import launch
from ..toolchain import compiler_timeout
from . import compilation, tune

__version__ = "1.9.0"
"""The release of cuTile whose language this is."""

Scalar = int | float | Tile
globals().update(_unsupported.NAMES)
__all__ = [name for name in dir() if not name.startswith("_")]
