"""`ct.launch` and `tw.compile`.

A launch first looks for an earlier one with the same layouts and constants, and repeats it with new
addresses and scalars. Everything else, including every error, takes the thorough path.
"""

import dataclasses
import operator
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from .. import interpreter
from ..compiler import Compilation
from . import devices, gpu, guard
from .arguments import bind
from .copies import Copies
from .host import host_values
from .kernel import Kernel
from .readers import Reader
from .records import RECENT, Launch
from .scopes import Scope, current_scope, observe
from .streams import READERS, current_stream, stream_handle

MOST_READERS, MOST_REPEATED_ARRAYS = 16, 256
"""Each length of a list needs a reader of its own, with lines for every array."""
_MISSING: Any = object()


def launch(
    stream: Any,
    grid: Sequence[int],
    kernel: Kernel = _MISSING,
    args: Sequence[Any] = _MISSING,
    *loose: Any,
    programmatic_dependent_launch: bool = False,
) -> None:
    """Runs `kernel` once for each block of `grid`, a tuple of up to three block counts.

    Arrays on a GPU run there, asynchronously on `stream`; None is the current stream. CPU tensors and NumPy
    arrays run on the interpreter. The kernel is compiled for the dtypes, alignment and constants of `args`,
    and again whenever they, or a global that it reads, change. With `programmatic_dependent_launch` it may
    start before the previous kernel on the stream has finished.

    >>> @ct.kernel
    ... def add(x, y, out, TILE: ct.Constant[int]):
    ...     i = ct.bid(0)
    ...     ct.store(out, (i,), ct.load(x, (i,), (TILE,)) + ct.load(y, (i,), (TILE,)))
    >>> x = torch.arange(6, device=tw.device())
    >>> out = torch.empty_like(x)
    >>> ct.launch(None, (ct.cdiv(6, 4),), add, (x, x, out, 4))
    >>> out.tolist()
    [0, 2, 4, 6, 8, 10]
    """
    if loose:
        raise TypeError("Pass the kernel's arguments as one tuple: ct.launch(stream, grid, kernel, (x, y)).")
    if "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
        # torch.compile must break its graph here, not trace the compiler and the interpreter.
        opaque = sys.modules["torch"].compiler.disable(launch)
        return opaque(stream, grid, kernel, args, programmatic_dependent_launch=programmatic_dependent_launch)
    scope = current_scope()
    if scope.quick:
        try:
            found: Any = None
            for reader in kernel.readers:
                if found := reader.fill(args, scope.token, programmatic_dependent_launch):
                    break
            (call, unchanged, current, record), varying, held, bases = found
            handle = current() if stream is None else READERS[type(stream)](stream)
            # 2.0 equals 2, so only the sum's type reveals a float in a grid that was seen before.
            if grid != call.grid or handle != call.stream or type(sum(grid)) is not int:
                _aim(call, grid, handle, scope)
        except Exception:  # a first launch, or a bad one, which the thorough path explains
            pass
        else:
            if unchanged() and not call.submit(call.config, call.function, call.table, 0)[0]:
                if record:
                    RECENT.append((record, call.grid, varying, held, bases))
                return
    _launch_thoroughly(stream, grid, kernel, args, programmatic_dependent_launch, scope)


def _aim(call: gpu.Call, grid: Sequence[int], stream: int, scope: Scope) -> None:
    blocks = checked_grid(grid)
    if 0 in blocks or (scope.trials and blocks != call.grid):
        raise LookupError("This grid needs the thorough path.")
    call.aim(blocks, stream)


def checked_grid(grid: Sequence[int]) -> tuple[int, ...]:
    """`grid` as Python integers, or an error that says what is wrong with it."""
    if not isinstance(grid, tuple | list):
        example = (
            f"({grid},), not {grid}"
            if isinstance(grid, int)
            else f"(ct.cdiv(n, TILE),), not {type(grid).__name__}"
        )
        raise TypeError(f"The grid is a tuple of block counts such as {example}.")
    if len(grid) > len(gpu.MOST_BLOCKS):
        raise ValueError(f"The grid {grid} has {len(grid)} axes: fold it into at most 3.")
    try:
        blocks = tuple(map(operator.index, grid))
    except TypeError:
        raise TypeError(f"The grid {grid} must hold integers: use ct.cdiv(n, TILE) or //, not /.") from None
    for axis, (count, most) in enumerate(zip(blocks, gpu.MOST_BLOCKS)):
        if not 0 <= count <= most:
            advice = (
                "a count cannot be negative" if count < 0 else f"use larger tiles to stay within {most:,}"
            )
            raise ValueError(f"The grid has {count:,} blocks along axis {axis}: {advice}.")
    return blocks


def _launch_thoroughly(
    stream: Any, grid: Any, kernel: Kernel, args: Any, dependent: bool, scope: Scope
) -> None:
    if args is _MISSING:
        raise TypeError("ct.launch takes (stream, grid, kernel, args); the stream may be None, and args ().")
    bound = bind(kernel, args)
    grid = checked_grid(grid)
    handle = None if stream is None or type(stream).__module__ == "torch.cpu" else stream_handle(stream)
    place = bound.device()
    if place is not None and not place.startswith(("cpu", "cuda")):
        raise ValueError(f"Kernels run on CUDA or on the CPU, not on {place}: use .to(tw.device()).")
    target = _gpu_for(place)
    if target and target.problem:
        warnings.warn(f"{target.problem}, so {kernel.name} runs on the interpreter.", stacklevel=3)
        copies = Copies(args, to_host=True)
        _launch_thoroughly(None, grid, kernel, copies.args, dependent, scope)
        return copies.write_back()

    options = scope.options.for_gpu(target.arch) if target else scope.options
    compilation = kernel.specialise(bound.parameters, options)
    this = Launch(kernel, grid, tuple(args), stream, compilation, "cuda" if target else "cpu", bound)
    if scope.observers:
        with observe(None):
            for observer in scope.observers:
                observer(this)
    if 0 in grid:
        return
    if target:
        _run_on_gpu(this, target, handle, dependent, scope)
    elif scope.trials:
        guard.interpret_or_undo(this, scope.trials)
    else:
        interpreter.run(compilation.interpreted, grid, *host_values(bound))
    if not scope.hidden:
        this.remember()


def _gpu_for(place: str | None) -> devices.Gpu | None:
    """The GPU that holds the arrays. A kernel with no arrays runs on the current one if it can."""
    if place is None:
        current = devices.current_gpu()
        return current if current and not current.problem and not devices.software_problem() else None
    return devices.gpu_at(int(place.removeprefix("cuda:"))) if place.startswith("cuda") else None


def _run_on_gpu(this: Launch, target: devices.Gpu, handle: int | None, dependent: bool, scope: Scope) -> None:
    kernel, compilation, bound = this.kernel, this.compilation, this.bound
    current = current_stream(target.index, [array.owner for array in bound.arrays[:1]])
    stream = current() if handle is None else handle
    cubin = compilation.image
    with target.current(stream) as context:
        capturing = gpu.is_capturing(stream)
        if scope.trials and not capturing:
            guard.try_first(this, target, stream, scope.trials, hidden=scope.hidden)
        function = gpu.load(cubin, compilation.symbol, context)
        if compilation.prints and not capturing:
            with gpu.printed_to(stream, sys.stdout.write):
                gpu.enqueue(function, this.grid, stream, bound, dependent)
            return
        call = gpu.enqueue(function, this.grid, stream, bound, dependent)
    if scope.quick and not compilation.prints and len(bound.arrays) <= MOST_REPEATED_ARRAYS:
        record = None if scope.hidden else (kernel, compilation, this.device, this.slots)
        prepared = (call, compilation.dependencies.unchanged, current, record)
        kept = (this.args, scope.token, dependent, call.pack, prepared)
        if not any(reader.keep(*kept) for reader in kernel.readers) and len(kernel.readers) < MOST_READERS:
            reader = Reader(this.args, kernel.annotations)
            reader.keep(*kept)
            kernel.readers.append(reader)


def compile(
    kernel: Kernel,
    args: Sequence[Any],
    *,
    arch: str | None = None,
    bytecode_version: str | None = None,
    disabled_passes: Iterable[str] | None = None,
    extra_passes: Iterable[Any] | None = None,
    planning: bool | None = None,
    backend: str | None = None,
    fast_math: bool | None = None,
    fallback: bool | None = None,
) -> Compilation:
    """Compiles `kernel` as launching it with `args` would, without running it. No GPU is needed.

    `arch` defaults to that of the GPU, and to sm_90 where there is none; `bytecode_version` to the newest
    that `tileiras` reads. Tensors on torch's "meta" device stand in for large arrays.

    >>> @ct.kernel
    ... def axpy(x, y, a):
    ...     ct.store(y, (0,), a * ct.load(x, (0,), (64,)) + ct.load(y, (0,), (64,)))
    >>> x = torch.empty(64, device="meta")
    >>> " fma " in tw.compile(axpy, (x, x, 2.0), arch="sm_100").tile_stages[-1].text
    True
    """
    bound = bind(kernel, args)
    options = current_scope().options.updated(
        arch=arch,
        bytecode_version=bytecode_version,
        planning=planning,
        disabled_passes=disabled_passes,
        extra_passes=extra_passes,
        backend=backend,
        fast_math=fast_math,
        fallback=fallback,
    )
    if options.arch is None:
        place = bound.device() or ""
        target = _gpu_for(place) if place.startswith("cuda") and devices.gpus() else devices.current_gpu()
        if target and not target.problem:
            options = dataclasses.replace(options, arch=target.arch)
    return kernel.specialise(bound.parameters, options)
