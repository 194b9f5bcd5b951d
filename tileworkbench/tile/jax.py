"""Tile kernels inside JAX programs, under cuTile's names. Importing this lets exported programs run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tileworkbench import runtime
from tileworkbench.runtime.arguments import map_leaves
from tileworkbench.runtime.arrays import row_major
from tileworkbench.runtime.xla import calls

try:
    import jax
except ImportError as error:
    raise ImportError("The bridge to JAX needs JAX: pip install 'tileworkbench[jax]'") from error

__all__ = ["InputOutput", "OutputPlaceholder", "cutile_call"]

TARGET = "cutile_launch"
"""The custom call's name, which programs give to `jax.export.DisabledSafetyCheck.custom_call`."""
for _platform, _handler in calls.HANDLERS.items():
    jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(_handler), platform=_platform)


@dataclass
class OutputPlaceholder:
    """Stands for a new array, which the kernel fills and `cutile_call` returns."""

    shape: tuple[int, ...]
    dtype: Any


@dataclass
class InputOutput:
    """An array that the kernel updates. `cutile_call` returns the result, and `array` keeps its value."""

    array: Any


class _StandIn(np.ndarray[Any, Any]):
    """Has the layout that XLA will give an array, so that binding can read it, but none of its memory."""

    argument: Any


_StandIn.__name__ = "JAX array"  # for errors


def cutile_call(grid: Sequence[int], kernel: runtime.Kernel, args: Sequence[Any]) -> Any:
    """Runs `kernel` as an operation of JAX, and returns its output, or a tuple of them in their order.

    Each argument is a JAX array, which the kernel may only read; an `OutputPlaceholder`; an `InputOutput`;
    a Python number or constant, which under `jax.jit` must be static; or a tuple or list of these.

    >>> import jax.numpy as jnp
    >>> from tileworkbench.tile.jax import OutputPlaceholder, cutile_call
    >>> @ct.kernel
    ... def square(x, out):
    ...     ct.store(out, (ct.bid(0),), ct.load(x, (ct.bid(0),), (2,)) ** 2)
    >>> cutile_call((2,), square, (jnp.arange(4.0), OutputPlaceholder((4,), jnp.float32))).tolist()
    [0.0, 1.0, 4.0, 9.0]
    """
    launch = _compiled(kernel, grid, map_leaves(args, _stand_in, leaves=(OutputPlaceholder, InputOutput)))
    given = {name: array.owner.argument for name, array in launch.arrays.items()}
    inputs = [name for name, each in given.items() if not isinstance(each, OutputPlaceholder)]
    outputs = [name for name, each in given.items() if isinstance(each, OutputPlaceholder | InputOutput)]
    if overwritten := [name for name in launch.may_write if name not in outputs]:
        raise ValueError(
            f"{kernel.name} writes to '{overwritten[0]}', but a JAX array is immutable: pass "
            "InputOutput(array) to update it, or an OutputPlaceholder for a new one."
        )
    buffers = {name: i for i, name in enumerate([*inputs, *outputs])}
    results = jax.ffi.ffi_call(
        TARGET,
        [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in (launch.arrays[n].owner for n in outputs)],
        input_output_aliases={inputs.index(n): i for i, n in enumerate(outputs) if n in inputs},
        has_side_effect=launch.compilation.prints or not outputs,
        vmap_method="sequential",
    )(*(_array_of(given[name]) for name in inputs), **calls.attributes(launch, buffers))
    return results[0] if len(results) == 1 else tuple(results)


def _array_of(argument: Any) -> Any:
    return argument.array if isinstance(argument, InputOutput) else argument


def _stand_in(argument: Any) -> Any:
    if not isinstance(argument, jax.Array | np.ndarray | OutputPlaceholder | InputOutput):
        if runtime.is_array(argument):
            raise TypeError(
                f"cutile_call takes JAX arrays, not a {type(argument).__name__}: convert it first."
            )
        return argument
    array = _array_of(argument)
    if not hasattr(array, "shape"):
        raise TypeError(f"InputOutput takes a JAX array, not {type(array).__name__}.")
    dtype, shape = np.dtype(jax.dtypes.canonicalize_dtype(array.dtype)), tuple(array.shape)
    if not all(isinstance(size, int | np.integer) for size in shape):
        raise TypeError(f"A kernel is compiled for known sizes, and {shape} holds a symbolic one.")
    strides = [stride * dtype.itemsize for stride in row_major(shape)]
    aligned = np.empty(1, f"V{dtype.itemsize}")  # NumPy allocates at multiples of 16 bytes, as XLA does
    stand_in = np.lib.stride_tricks.as_strided(aligned, shape, strides).view(dtype, _StandIn)
    stand_in.argument = argument
    return stand_in


def _compiled(kernel: runtime.Kernel, grid: Sequence[int], args: Any) -> runtime.Launch:
    """Compiled for JAX's first GPU, if it computes on one."""
    bound, options = runtime.bind(kernel, args), runtime.current_scope().options
    on_gpu = jax.default_backend() == "gpu"
    gpu = runtime.devices.gpu_at(jax.local_devices()[0].local_hardware_id) if on_gpu else None
    if gpu and not gpu.problem:
        options = options.for_gpu(gpu.arch, gpu.driver_version)
    compilation = kernel.specialise(bound.parameters, options)
    device = "cuda" if gpu and not gpu.problem else "cpu"
    return runtime.Launch(kernel, runtime.checked_grid(grid), tuple(args), compilation, bound, device, {})
