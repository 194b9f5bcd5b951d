"""The ops that thread IR adds to the op table.

Thread IR describes what one thread of a block does. A value is that thread's registers: a scalar, or a flat
tile. The elementwise ops, control flow and accesses through pointers keep their meaning. No op here has
bytecode. Only `prefetch` also occurs before the layouts are chosen, on whole tiles.
"""

from collections.abc import Mapping

import numpy as np

from . import rules, semantics, types
from .core import Function, Op
from .numerics import Array, from_bits, held_dtype, to_bits
from .ops import _enum, _flag, _op
from .rules import require
from .spec import Attr, Trait

THREADS, SHARED_BYTES = "threads", "shared_bytes"
"""The keys, among a function's default hints, that make it thread IR."""
WARP = 32
ROUNDED_IN_PAIRS = "f16", "bf16", "f8E4M3FN", "f8E5M2"
"""The types to which one instruction rounds two floats."""


def block_shape(function: Function) -> Mapping[str, int]:
    """The threads and shared memory of one block; empty unless `function` is thread IR."""
    hints = function.hints.get("default", {})
    return {key: hints[key] for key in (THREADS, SHARED_BYTES) if key in hints}


def registers(element: types.Element, count: int) -> types.TileType:
    """The type of `count` registers."""
    return types.tile(element, (count,) if count > 1 else ())


def spanned(bits: tuple[int, ...], first: int = 0) -> list[int]:
    """For each number from 0 up, the exclusive or of `first` with the entries of `bits` that it has set."""
    numbers = [first]
    for basis in bits:
        numbers += [number ^ basis for number in numbers]
    return numbers


def _flat(x: Array) -> Array:
    return x.reshape(len(x), -1)


def _shaped(op: Op, x: Array) -> Array:
    return x.reshape(len(x), *op.result.type.shape)


def _pick(op: Op, x: Array) -> Array:
    return _shaped(op, _flat(x)[:, spanned(op["bits"], op["first"])])


def _concat(op: Op, *parts: Array) -> Array:
    threads = max(map(len, parts))
    return np.hstack([np.broadcast_to(_flat(x), (threads, _flat(x).shape[1])) for x in parts])


def _lookup(op: Op, index: Array) -> Array:
    return np.array(op["value"], held_dtype(op.result.type.element))[index]


def _to_words(op: Op, x: Array) -> Array:
    element = types.SCALARS[op["rounded_to"]] if op["rounded_to"] else op["source"].type.element
    narrow = semantics.converted(x, element) if op["rounded_to"] else x
    return _shaped(op, np.ascontiguousarray(to_bits(narrow, element)).view(np.int32))


def _from_words(op: Op, x: Array) -> Array:
    element = op.result.type.element
    return from_bits(np.ascontiguousarray(_flat(x)).view(f"u{element.bits // 8}"), element)


def _divide(op: Op, x: Array, divisors: Array) -> Array:
    return x / _flat(divisors).repeat(x.shape[1] // _flat(divisors).shape[1], axis=1)


def _rows_on(op: Op, pointers: Array, stride: Array, rows: Array) -> Array:
    return semantics.offset(op, pointers, stride.astype(np.uint32).astype(np.int64) * rows)


def _flat_tiles(op: Op) -> None:
    found = rules.types_of(op.operands + op.results)
    require(op, all(isinstance(type, types.TileType) and len(type.shape) < 2 for type in found), "registers")


def _picked(op: Op) -> None:
    _flat_tiles(op)
    source, result = op["source"].type, op.result.type
    require(op, result == registers(source.element, 1 << len(op["bits"])), "a register per index")
    require(op, all(0 <= bit < source.size for bit in (*op["bits"], op["first"])), "indices in the source")


def _joined(op: Op) -> None:
    _flat_tiles(op)
    require(op, sum(part.type.size for part in op.operands) == op.result.type.size, "a register for each")


def _same_bits(op: Op) -> None:
    _flat_tiles(op)
    source, result = op["source"].type, op.result.type
    width = (types.SCALARS[op["rounded_to"]] if op.get("rounded_to") else source.element).bits
    require(op, source.size * width == result.size * result.element.bits, "as many bits out as in")


def _masked_addresses(op: Op) -> None:
    type = op["addresses"].type
    require(op, isinstance(type, types.TileType) and isinstance(type.element, types.Pointer), "pointers")
    require(op, not op["mask"] or op["mask"].type == types.tile(types.i1, type.shape), "a mask for each")


def _vectors(op: Op) -> None:
    """Each address, with its mask, stands for an equal run of registers."""
    _flat_tiles(op)
    starts, moved = op.operands[0].type, (op.get("value") or op.result).type
    require(op, 0 < moved.size * max(moved.element.bits, 8) // starts.size <= 128, "at most 16 bytes each")
    mask = op.get("mask")
    require(op, mask is None or mask.type == registers(types.i1, starts.size), "a mask per address")


_READS, _WRITES = Trait.READS | Trait.UNDEFINED, Trait.WRITES | Trait.UNDEFINED
_HINTS = Attr("hints", "hints", None)
EVICT_FIRST = {"default": {"evict_first": True}}
"""The one hint of a thread's access: its memory is not needed again, and may leave the cache first."""

# fmt: off
thread_id = _op("thread_id", None, "This thread's number in its block.", "", rules.grid)

# Registers
pick = _op("pick", None,
    "Copies registers: number i comes from `first`, xor the entry of `bits` for each bit that i has set.",
    "source", _picked, Attr("bits", "ints"), Attr("first", "int", 0), numpy=_pick)
concat = _op("concat", None, "Registers, one run after another.", "parts*", _joined, numpy=_concat)
all_of = _op("all_of", None, "Whether every register is true.",
    "source", _flat_tiles, numpy=lambda op, x: _flat(x).all(axis=1))
lookup = _op("lookup", None, "Reads a table of constants.",
    "index", _flat_tiles, Attr("value", "elements"), numpy=_lookup)
to_words = _op("to_words", None, "Packs narrow elements into 32-bit words, after rounding them if told to.",
    "source", _same_bits, _enum("rounded_to", " ".join(ROUNDED_IN_PAIRS), None), numpy=_to_words)
from_words = _op("from_words", None, "Unpacks 32-bit words.", "source", _same_bits, numpy=_from_words)
divide_runs = _op("divide_runs", None, "Divides each run of registers by one divisor, exactly as divf would.",
    "lhs rhs", _flat_tiles, numpy=_divide)
reciprocals = _op("reciprocals", None, "Divides 1 by each register, exactly as divf would.",
    "source", rules.same, numpy=lambda op, x: 1 / x)

# Global memory
rows_on = _op("rows_on", None, "Moves pointers by a number of rows, which are an unsigned `stride` apart.",
    "pointers stride rows", _flat_tiles, numpy=_rows_on, traits=Trait.ELEMENTWISE)
load_vector = _op("load_vector", None,
    "Loads a run of registers from each pointer, which lies `skew` bytes past a multiple of the run's size.",
    "pointers mask? padding?", _vectors, Attr("skew", "int", 0), _HINTS, traits=_READS)
ANY_SKEW = -1
store_vector = _op("store_vector", None, "Stores a run of registers at each aligned pointer.",
    "pointers value mask?", _vectors, _HINTS, results=0, traits=_WRITES)
store_runs = _op("store_runs", None,
    "Stores a run of registers from each pointer, 32 elements apart, in the order that fills whole sectors.",
    "pointers value", _flat_tiles, results=0, traits=_WRITES)
prefetch = _op("prefetch", None, "Asks the L2 cache to fetch these addresses, and does not wait for them.",
    "addresses mask?", _masked_addresses, results=0, traits=Trait.EFFECT)

# Between threads
shuffle = _op("shuffle", None, "The registers of another thread of this warp: one for all, or one for each.",
    "source thread", _flat_tiles, traits=Trait.READS)
shuffle_xor = _op("shuffle_xor", None, "The registers of the thread whose number differs in these bits.",
    "source", rules.same, Attr("bits", "int"), traits=Trait.READS)
barrier = _op("barrier", None, "Waits for all threads of the block, and for what they have written.",
    "", rules.unchecked, results=0, traits=Trait.EFFECT)
shared_store = _op("shared_store", None, "Stores a run of registers at each byte offset of shared memory.",
    "offsets value mask?", _vectors, Attr("signal", "int", None), results=0, traits=_WRITES)
await_signal = _op("await_signal", None,
    "Waits for the stores with this signal, which fill `size` bytes from `start`. A signal serves once.",
    "", rules.unchecked, Attr("signal", "int"), Attr("start", "int"), Attr("size", "int"), results=0,
    traits=Trait.EFFECT)
shared_load = _op("shared_load", None, "Loads a run of registers from each byte offset of shared memory.",
    "offsets", _vectors, traits=_READS)
copy_async = _op("copy_async", None,
    "Starts to fill 16 bytes of shared memory: `lengths` of them from global memory, the rest with zeros.",
    "offsets pointers lengths", _flat_tiles, results=0, traits=_READS | _WRITES)
commit_copies = _op("commit_copies", None, "Ends a group of this thread's asynchronous copies.",
    "", rules.unchecked, results=0, traits=Trait.EFFECT)
await_copies = _op("await_copies", None, "Waits for all groups of copies but the newest `pending`.",
    "", rules.unchecked, Attr("pending", "int"), results=0, traits=Trait.EFFECT)

# Tensor cores
load_matrices = _op("load_matrices", None,
    "A warp loads 8x8 matrices of 16-bit elements from shared memory. Each thread names one row.",
    "offsets", _vectors, _flag("transposed"), traits=_READS)
mma_fragments = _op("mma_fragments", None,
    "A warp multiplies each 16-row fragment of lhs by each 8-column fragment of rhs, and adds them to acc.",
    "lhs rhs acc", _flat_tiles, _enum("lhs_type", "f16 bf16 tf32 s8 u8"),
    _enum("rhs_type", "f16 bf16 tf32 s8 u8"), Attr("batches", "int", 1), traits=Trait.READS)

assert_each = _op("assert_each", None, "Stops the kernel where a register is false, naming its element.",
    "condition elements", _flat_tiles, Attr("message", "str"), Attr("shape", "ints"), results=0,
    traits=Trait.EFFECT)
