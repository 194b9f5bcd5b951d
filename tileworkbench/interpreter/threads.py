"""The steps of thread IR. Each thread is a lane, and a batch holds whole blocks."""

from collections.abc import Callable

import numpy as np

from ..ir import Op, OpSpec, thread_ops, types
from ..ir.numerics import Array, from_bits, held_dtype, to_bits
from ..ir.thread_ops import ANY_SKEW, WARP
from .access import Access
from .batch import Batch
from .context import Context, Step
from .faults import Fault
from .pointers import through_pointers
from .shared_memory import Race

_OUR_FAULT = "This is a fault of the back end, not of the kernel."
Run = Callable[[Op, Batch, Context], Array | None]


def _fail(op: Op, batch: Batch, context: Context, lane: int, problem: str, kind: str = "race") -> Fault:
    thread = int(batch.blocks[lane]) % context.threads
    problem = f"In thread {thread}, this {op.spec.name} {problem}"
    return Fault(kind, op, problem, _OUR_FAULT, context.position(batch.blocks[lane]))


def _registers(op: Op, name: str, batch: Batch) -> Array:
    """An operand, with a row for each lane."""
    return batch.spread(batch.values[op[name]]).reshape(len(batch), -1)


def _together(op: Op, batch: Batch, context: Context, size: int) -> Array:
    """The lanes of each `size` neighbouring threads, as a row. All of them must be here."""
    order = np.argsort(batch.blocks, kind="stable")
    if len(order) % size or (np.diff(batch.blocks[order].reshape(-1, size) // size) != 0).any():
        raise _fail(op, batch, context, 0, "waits for threads that have gone another way", "no-progress")
    return order.reshape(-1, size)


def _scattered(rows: Array, x: Array) -> Array:
    """`x`, which has an entry for each entry of `rows`, in the order of the lanes."""
    return x.reshape(rows.size, -1)[np.argsort(rows.reshape(-1))]


def _slots(batch: Batch, context: Context) -> Array:
    return batch.blocks // context.threads % context.shared.slots


def _thread_id(op: Op, batch: Batch, context: Context) -> Array:
    return (batch.blocks % context.threads).astype(np.int32)


def _shuffle(op: Op, batch: Batch, context: Context) -> Array:
    rows = _together(op, batch, context, size := min(context.threads, WARP))
    xor = op.spec is thread_ops.shuffle_xor
    lanes = batch.blocks[:, None] ^ op["bits"] if xor else _registers(op, "thread", batch)
    return _scattered(rows, np.take_along_axis(_registers(op, "source", batch)[rows], lanes[rows] % size, 1))


def _for_block(op: Op, batch: Batch, context: Context) -> None:
    slots = _slots(batch, context)[_together(op, batch, context, context.threads)[:, 0]]
    if op.spec is thread_ops.await_signal:
        if not context.shared.await_stores(slots, slice(op["start"], op["start"] + op["size"])):
            raise _fail(op, batch, context, 0, "waits for bytes that no thread has stored", "no-progress")
    elif op.spec is thread_ops.await_copies:
        context.shared.await_copies(slots, op["pending"])
    else:
        (context.shared.barrier if op.spec is thread_ops.barrier else context.shared.commit)(slots)


def _in_shared(
    op: Op, batch: Batch, context: Context, size: int, data: Array | None = None, *, later: bool = False
) -> Array | None:
    """Reads, or writes `data` to, `size` bytes at each of the op's offsets."""
    starts = _registers(op, "offsets", batch)
    chosen = _registers(op, "mask", batch).reshape(-1) if op.get("mask") else slice(None)
    lanes = np.indices(starts.shape)[0].reshape(-1)[chosen]
    offsets = starts.reshape(-1, 1)[chosen] + np.arange(size)
    who = _slots(batch, context)[lanes], batch.blocks[lanes] % context.threads
    try:
        if data is None:
            return context.shared.read(*who, offsets).reshape(len(batch), -1)
        context.shared.write(*who, offsets, data.reshape(-1, size)[chosen], later=later)
    except Race as race:
        problem, row = race.args
        raise _fail(op, batch, context, lanes[row], problem) from None
    return None


def _shared_store(op: Op, batch: Batch, context: Context) -> None:
    value = op["value"].type
    data = np.ascontiguousarray(to_bits(_registers(op, "value", batch), value.element)).view(np.uint8)
    _in_shared(
        op, batch, context, value.size * types.bytes_of(value.element) // op["offsets"].type.size, data
    )


def _shared_load(op: Op, batch: Batch, context: Context) -> Array:
    type = op.result.type
    data = _in_shared(op, batch, context, type.size * types.bytes_of(type.element) // op["offsets"].type.size)
    assert data is not None
    return from_bits(data.view(f"u{types.bytes_of(type.element)}"), type.element)


def _load_matrices(op: Op, batch: Batch, context: Context) -> Array:
    """Eight lanes name the rows of one matrix, of which each thread then holds two adjacent elements."""
    warps, groups = _together(op, batch, context, WARP), op["offsets"].type.size
    data = _in_shared(op, batch, context, 16)
    assert data is not None
    matrices = data.view(np.uint16)[warps].reshape(len(warps), 4, 8, groups, 8)
    matrices = matrices[:, : op.result.type.size // groups].transpose(0, 3, 1, 2, 4)
    matrices = matrices.swapaxes(-1, -2) if op["transposed"] else matrices
    words = np.ascontiguousarray(matrices).view(np.int32).reshape(len(warps), -1, WARP)
    return _scattered(warps, words.swapaxes(1, 2))


def _vectors(
    op: Op, batch: Batch, context: Context, element: types.Scalar, run: int, mask: Array | None
) -> Access:
    """The access to `run` elements from each pointer."""
    pointers, width = _registers(op, "pointers", batch), types.bytes_of(element)
    wrong = pointers % (run * width) != op.get("skew", 0)
    if mask is not None:
        mask = np.broadcast_to(mask.reshape(*pointers.shape, -1), (*pointers.shape, run))
        wrong &= mask[..., 0]
    if op.get("skew") != ANY_SKEW and wrong.any():
        raise _fail(op, batch, context, wrong.any(axis=1).argmax(), "is misaligned", "broken-assumption")
    return through_pointers(op, batch, context, element, pointers[..., None] + np.arange(run) * width, mask)


def _whole_vectors(op: Op, batch: Batch, context: Context, moved: types.TileType) -> Access:
    element = op["pointers"].type.element.pointee
    run = moved.size * moved.element.bits // element.bits // op["pointers"].type.size
    return _vectors(op, batch, context, element, run, _registers(op, "mask", batch) if op["mask"] else None)


def _recast(x: Array, source: types.Element, target: types.Element) -> Array:
    bits = np.ascontiguousarray(to_bits(x, source)).reshape(len(x), -1)
    return from_bits(bits.view(f"u{target.bits // 8}"), target)


def _load_vector(op: Op, batch: Batch, context: Context) -> Array:
    type = op.result.type
    access = _whole_vectors(op, batch, context, type)
    loaded = _recast(access.load(0), access.element, type.element)
    if not op["mask"]:
        return loaded
    mask = _registers(op, "mask", batch).repeat(type.size // op["mask"].type.size, axis=1)
    return np.where(mask, loaded, _registers(op, "padding", batch))


def _store_vector(op: Op, batch: Batch, context: Context) -> None:
    access = _whole_vectors(op, batch, context, type := op["value"].type)
    access.store(_recast(_registers(op, "value", batch), type.element, access.element).reshape(access.shape))
    context.memory.version += 1


def _store_runs(op: Op, batch: Batch, context: Context) -> None:
    pointers, element = _registers(op, "pointers", batch), op["value"].type.element
    distances = np.arange(op["value"].type.size // pointers.shape[1]) * WARP * types.bytes_of(element)
    access = through_pointers(op, batch, context, element, pointers[..., None] + distances, None)
    access.store(_registers(op, "value", batch).reshape(access.shape))
    context.memory.version += 1


def _copy_async(op: Op, batch: Batch, context: Context) -> None:
    element = op["pointers"].type.element.pointee
    mask = np.arange(0, 16, element.bits // 8) < _registers(op, "lengths", batch)[..., None]
    data = _vectors(op, batch, context, element, mask.shape[-1], mask).load(0)
    _in_shared(op, batch, context, 16, _recast(data, element, types.i8).view(np.uint8), later=True)


def _operand(words: Array, kind: str) -> Array:
    """Words by warp, lane and register, as numbers by warp, lane // 4, lane % 4, register and element."""
    words = np.ascontiguousarray(words)
    if kind.endswith("8"):
        numbers = words.view(np.int8 if kind == "s8" else np.uint8).astype(np.int64)
    else:
        element = types.SCALARS[kind]
        numbers = from_bits(words.view(f"u{element.bits // 8}"), element)
    return numbers.reshape(len(words), 8, 4, words.shape[-1], -1)


def _mma_fragments(op: Op, batch: Batch, context: Context) -> Array:
    """Lane 4g + t holds rows g and g + 8 of lhs and acc, column g of rhs, and part t of the other axis."""
    warps, batches = _together(op, batch, context, WARP), op["batches"]
    lhs, rhs = (_operand(_registers(op, side, batch)[warps], op[f"{side}_type"]) for side in ("lhs", "rhs"))
    lhs = lhs.reshape(len(warps), 8, 4, batches, -1, 2, 2, lhs.shape[-1])
    rhs = rhs.reshape(len(warps), 4, 2, 4, batches, -1, 2, rhs.shape[-1])
    product = np.einsum("wgtbmkre,wuctbnke->wgubmnrc", lhs, rhs, optimize=True)
    dtype = held_dtype(op.result.type.element)
    return _registers(op, "acc", batch) + _scattered(warps, product).astype(dtype)


def _assert_each(op: Op, batch: Batch, context: Context) -> None:
    if (failed := ~_registers(op, "condition", batch)).any():
        lane, register = np.argwhere(failed)[0]
        element = np.unravel_index(_registers(op, "elements", batch)[lane, register], op["shape"])
        problem = f"Assertion failed: {op['message']}" if op["message"] else "Assertion failed"
        fix = "Mend the arguments, or the code that computes the condition."
        context.fault("assertion", op, batch, lane, problem, fix, tuple(map(int, element)))


def _step(run: Run) -> Callable[[Op], Step]:
    def prepare(op: Op) -> Step:
        def step(batch: Batch, context: Context) -> None:
            if (x := run(op, batch, context)) is not None:
                batch.values[op.result] = x.reshape(len(batch), *op.result.type.shape)

        return step

    return prepare


_RUNS: dict[OpSpec, Run] = {
    thread_ops.thread_id: _thread_id,
    thread_ops.shuffle: _shuffle,
    thread_ops.shuffle_xor: _shuffle,
    thread_ops.barrier: _for_block,
    thread_ops.await_signal: _for_block,
    thread_ops.commit_copies: _for_block,
    thread_ops.await_copies: _for_block,
    thread_ops.shared_store: _shared_store,
    thread_ops.shared_load: _shared_load,
    thread_ops.load_matrices: _load_matrices,
    thread_ops.load_vector: _load_vector,
    thread_ops.store_vector: _store_vector,
    thread_ops.store_runs: _store_runs,
    thread_ops.prefetch: lambda op, batch, context: None,
    thread_ops.copy_async: _copy_async,
    thread_ops.mma_fragments: _mma_fragments,
    thread_ops.assert_each: _assert_each,
}
STEPS = {spec: _step(run) for spec, run in _RUNS.items()}
