"""`ct.launch` and `tw.compile`.

A launch first looks for an earlier one with the same layouts and constants, and repeats it with new
addresses and scalars. Everything else, including every error, takes the thorough path.
"""

import contextlib
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..compiler import Compilation
from ..standalone import dry_run
from . import devices, gpu, history, host, launch_cache
from .arguments import Bound, arrays_in, bind
from .arrays import Memory, is_foreign, is_jax, is_tensor, read_array
from .grids import checked_grid
from .kernel import Kernel
from .records import Launch, clock
from .scopes import OPEN, OUTERMOST, Observer, Scope, current_scope, hidden
from .streams import READERS, as_torch_stream, await_producer, current_stream, stream_handle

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
    scope = current_scope() if OPEN else OUTERMOST
    if scope.token and type(kernel) is Kernel:
        for cache in kernel.launch_caches:
            if ready := cache.find(args, scope.token, programmatic_dependent_launch):
                call = ready.call
                if stream is None:
                    handle = ready.current_stream()
                else:
                    handle = READERS.get(type(stream), stream_handle)(stream)
                # 2.0 equals 2, so only the sum's type reveals a float in a grid that was seen before.
                same = grid is call.grid or (
                    type(grid) is tuple and grid == call.grid and type(sum(grid)) is int
                )
                if (
                    (same and handle == call.stream or _aim(ready, grid, handle, scope))
                    and ready.unchanged()
                    and (not ready.has_foreign or _await_producers(args, handle))
                    and not call.submit(call.config, call.function, call.table, 0)[0]
                ):
                    if not scope.hidden:
                        trace, last = ready.trace, ready.log[-1]
                        trace.number, trace.ordinal = next(clock), last.ordinal + 1
                        if not last.key:
                            ready.log = history.add(trace)
                        elif last is not trace:
                            ready.log.append(trace)
                    return
                break
    _launch_thoroughly(stream, grid, kernel, args, programmatic_dependent_launch, scope)


def _aim(ready: launch_cache.Ready, grid: Sequence[int], stream: int, scope: Scope) -> bool:
    """Points a prepared call at another grid or stream. False if that needs the thorough path."""
    blocks = checked_grid(grid)
    if 0 in blocks or (scope.guard and blocks != ready.call.grid):
        return False
    ready.call.aim(blocks, stream)
    ready.trace = history.Trace(ready.trace.key, blocks, ready.trace.varying, ready.trace.memories)
    return True


def _await_producers(args: Sequence[Any], stream: int) -> bool:
    """False while a graph is being captured, which the thorough path deals with."""
    if gpu.is_capturing(stream):
        return False
    for _, value in arrays_in(args):
        if is_foreign(value) and (array := read_array(value)):
            await_producer(array, stream)
    return True


def prepare(kernel: Kernel, grid: Sequence[int], args: Sequence[Any], stream: Any = None) -> Launch:
    """The launch that `ct.launch` would make: checked and compiled, but not run."""
    bound = bind(kernel, args)
    grid = checked_grid(grid)
    handle = None if stream is None else stream_handle(stream)
    place = bound.device()
    if place is not None and not place.startswith(("cpu", "cuda")):
        raise ValueError(f"Kernels run on CUDA or on the CPU, not on {place}: use .to(tw.device()).")
    for name, array in bound.named_arrays():
        if not array.allocated:
            raise ValueError(
                f"The argument '{name}' of {kernel.name} has elements but no memory for them: its storage "
                "was freed or shrunk, or it only wraps other tensors. Of a DTensor, pass .to_local()."
            )
    target, options = _gpu_for(place), current_scope().options
    memories = {name: Memory.of(array.owner) for name, array in bound.named_arrays()}
    if target is None:
        compilation = kernel.specialise(bound.parameters, options)
        return Launch(kernel, grid, tuple(args), compilation, bound, "cpu", memories)
    if handle is None:
        handle = _current_stream(target, bound)()
    with target.current(handle):
        captured = gpu.is_capturing(handle)
    for array in () if captured else bound.arrays:
        await_producer(array, handle)
    if target.problem:
        warnings.warn(f"{target.problem}, so {kernel.name} runs on the interpreter.", stacklevel=4)
    else:
        options = options.for_gpu(target.arch, target.driver_version)
    compilation, device = kernel.specialise(bound.parameters, options), "cpu" if target.problem else "cuda"
    return Launch(kernel, grid, tuple(args), compilation, bound, device, memories, handle, captured)


def _launch_thoroughly(
    stream: Any, grid: Any, kernel: Kernel, args: Any, dependent: bool, scope: Scope
) -> None:
    if args is _MISSING:
        raise TypeError("ct.launch takes (stream, grid, kernel, args); the stream may be None, and args ().")
    if instead := dry_run.substitute():
        instead(kernel, args)
        return
    this = prepare(kernel, grid, args, stream)
    _refuse_read_only(this)
    told: list[Observer] = []
    try:
        if scope.observers:
            with _beside(this):
                for observer in scope.observers:
                    observer.before(this)
                    told.insert(0, observer)
        if 0 not in this.grid:
            _run(this, dependent, scope)
    except BaseException as error:
        if told:
            with _beside(this):
                for observer in told:
                    observer.failed(this, error)
        raise
    if not scope.hidden:
        history.add(history.Trace.of(this))
    if told:
        with _beside(this):
            for observer in told:
                observer.after(this)


def _refuse_read_only(this: Launch) -> None:
    """NumPy's arrays are left to the interpreter, which names the store."""
    for name in this.may_write:
        array = this.arrays[name]
        if array.read_only and not isinstance(array.owner, np.ndarray):
            what, advice = "is read-only", "pass a copy"
            if is_jax(array.owner):
                what, advice = "is a JAX array and so immutable", "use tileworkbench.tile.jax.cutile_call"
            raise ValueError(
                f"The argument '{name}' of {this.name} {what}, but the kernel writes to it: {advice}."
            )


@contextlib.contextmanager
def _beside(this: Launch) -> Iterator[None]:
    """For work on a launch's arrays, which must be ordered with it and must not be observed."""
    place = next((array.device for array in this.arrays.values()), "cpu")
    with hidden(), contextlib.nullcontext() if place == "cpu" else as_torch_stream(this.stream, place):
        yield


def _run(this: Launch, dependent: bool, scope: Scope) -> None:
    with scope.guard.protect(this, scope) if scope.guard else contextlib.nullcontext() as deadline:
        if this.device == "cuda":
            _run_on_gpu(this, dependent, scope)
        elif this.bound.device() in ("cpu", None):
            host.interpret(this, deadline)
        else:
            with _beside(this):
                host.interpret(this, deadline)
        # Autograd compares version counters to notice that a tensor which it saved has been overwritten.
        if written := [a.owner for a in map(this.arrays.__getitem__, this.may_write) if is_tensor(a.owner)]:
            sys.modules["torch"].autograd.graph.increment_version(written)


def _current_stream(target: devices.Gpu, bound: Bound) -> Callable[[], int]:
    return current_stream(target.index, [array.owner for array in bound.arrays[:1]])


def _gpu_for(place: str | None) -> devices.Gpu | None:
    """The GPU that holds the arrays. A kernel with no arrays runs on the current one if it can."""
    if place is None:
        current = devices.current_gpu()
        return current if current and not current.problem and not devices.software_problem(current) else None
    return devices.gpu_of(place) if place.startswith("cuda") else None


def _run_on_gpu(this: Launch, dependent: bool, scope: Scope) -> None:
    compilation, target = this.compilation, devices.gpu_of(this.bound.device())
    code = gpu.Code.of(compilation)
    with target.current(this.stream):
        function = gpu.load(code)
        prints = compilation.prints and not this.captured
        with gpu.printed_to(this.stream, sys.stdout.write) if prints else contextlib.nullcontext():
            call = gpu.enqueue(function, this.grid, this.stream, this.bound, dependent)
    if scope.token and not compilation.prints:
        launch_cache.keep(this, call, _current_stream(target, this.bound), scope.token, dependent)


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
            options = options.for_gpu(target.arch, target.driver_version)
    return kernel.specialise(bound.parameters, options)
