"""The grid of blocks, and what a kernel may promise or demand while it runs."""

from typing import Any

from ...ir import OpSpec, ops, types
from ...ir.errors import TileTypeError
from ...language import dtypes as dt
from ..emitter import Emitter
from ..values import Tile
from . import arguments
from .access import memory_op
from .arguments import Operand, known
from .conversion import as_tile
from .declare import builtin


def _coordinate(cx: Emitter, spec: OpSpec, axis: Any) -> Tile:
    axis = arguments.integer(axis, "axis")
    if axis not in (0, 1, 2):
        raise TileTypeError(f"The grid's axes are 0, 1 and 2, not {axis}")
    return Tile(cx, dt.int32, cx.op(spec, [types.tile(types.i32)] * 3).results[axis])


@builtin
def bid(cx: Emitter, axis: Any) -> Tile:
    """This block's position along axis 0, 1 or 2 of the grid, from 0.

    >>> print(ct.load(vector, (ct.bid(0),), (4,)))
    [0, 1, 2, 3]
    """
    return _coordinate(cx, ops.get_tile_block_id, axis)


@builtin
def num_blocks(cx: Emitter, axis: Any) -> Tile:
    """How many blocks the grid has along axis 0, 1 or 2.

    >>> print(ct.num_blocks(0))
    1
    """
    return _coordinate(cx, ops.get_num_tile_blocks, axis)


@builtin
def assume_divisible_by(cx: Emitter, x: Any, divisor: Any) -> Operand:
    """`x`, with the promise that it is a multiple of `divisor`, which allows wider memory accesses.

    A false promise is undefined behaviour; `tw.debug` finds one.

    >>> start = ct.assume_divisible_by(ct.gather(vector, 4), 4)
    >>> print(ct.load(vector.slice(0, start, 8), (0,), (4,)))
    [4, 5, 6, 7]
    """
    x, divisor = arguments.index(x, "x"), arguments.integer(divisor, "divisor")
    if divisor < 1:
        raise TileTypeError(f"divisor must be positive, not {divisor}")
    if not isinstance(known(x), Tile):
        if known(x) % divisor:
            raise TileTypeError(f"The constant {known(x)} is not divisible by {divisor}")
        return x
    return Tile(cx, x.dtype, cx.emit(ops.known, x.ir(), divisor=divisor))


def assert_(cx: Emitter, cond: Any, /, message: Any = None) -> None:
    """Stops the kernel with `message` unless every element of the mask `cond` holds.

    >>> ct.assert_(ct.load(vector, (0,), (4,)) >= 0, "a negative length")
    >>> print("passed")
    passed
    """
    cx.forbid_while_combining("an assertion")
    mask = as_tile(cx, cond, "The condition")
    if mask.dtype is not dt.bool_:
        raise arguments.wrong(mask, "The condition", "a bool_ tile")
    cx.op(ops.assert_, (), mask.ir(), message="" if message is None else arguments.string(message, "message"))


assert_ = builtin(assert_, name="assert_")


@builtin
def grid_dependency_control_wait(cx: Emitter) -> None:
    """Waits until the previous kernel on the stream has finished and its writes are visible.

    It matters in a kernel launched with `programmatic_dependent_launch=True`, which may start early.

    >>> ct.grid_dependency_control_wait()
    >>> print(ct.gather(vector, 3))
    3
    """
    memory_op(cx, ops.gdc_wait_tko, None)


@builtin
def grid_dependency_control_launch_dependents(cx: Emitter) -> None:
    """Lets the next kernel on the stream start, if it was launched with `programmatic_dependent_launch=True`.

    >>> ct.grid_dependency_control_launch_dependents()
    >>> print(ct.gather(vector, 3))
    3
    """
    memory_op(cx, ops.gdc_launch_dependents_tko, None)
