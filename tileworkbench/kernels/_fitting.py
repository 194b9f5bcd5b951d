"""Chooses default tiles by target: the largest whose machine code keeps them in registers.

Spills follow no simple rule. On sm_80 a 64×64×64 product spills where a 128×128×64 one does not, and an odd
size changes both. So the choices are compiled, which costs time at the first call only.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch

import tileworkbench.tile as ct
from tileworkbench import runtime, toolchain
from tileworkbench.runtime import devices

TIMED_TARGET = "sm_90"
"""Where the first choices were timed, and planning deals with spills."""
MORE_WARPS = 8

_chosen: dict[Hashable, tuple[int, bool]] = {}


class Choice(NamedTuple):
    """What `ct.launch` takes after the stream."""

    grid: tuple[int, ...]
    kernel: ct.kernel
    args: tuple[Any, ...]


def target(x: torch.Tensor) -> str | None:
    """The architecture of `x`'s GPU or, for other tensors, the one that `compile_options` names."""
    return devices.gpu_at(x.get_device()).arch if x.is_cuda else runtime.current_scope().options.arch


def has_large_tiles(x: torch.Tensor) -> bool:
    """Whether the target's tensor cores read shared memory. Older and consumer GPUs feed them registers."""
    return not (target(x) or "").startswith(("sm_7", "sm_8", "sm_12"))


def _specialised_on(arg: Any) -> Hashable:
    """What a compilation may depend on. Sizes count only by their remainders, so the memo stays small."""
    if not torch.is_tensor(arg):
        return None
    return arg.dtype, arg.data_ptr() % 16, *((n % 16, n == 1) for n in (*arg.shape, *arg.stride()))


def _least_spilling(choices: Sequence[Choice]) -> tuple[int, bool]:
    """Which choice to take, and whether to give it more warps, and so fewer elements a thread."""
    spills: dict[tuple[int, bool], int] = {}
    for number, (_, kernel, args) in enumerate(choices):
        for widened in (False, True):
            try:
                spilled = runtime.compile(_with_warps(kernel, widened), args).resources.spill_bytes
            except toolchain.ToolchainMissing:
                return 0, False
            if not spilled:
                return number, widened
            spills[number, widened] = spilled
    return min(spills, key=spills.__getitem__)


def _with_warps(kernel: ct.kernel, widened: bool) -> ct.kernel:
    return kernel.replace_hints(num_worker_warps=MORE_WARPS) if widened else kernel


def first_fitting(choice_for: Callable[[Any], Choice], tiles: Sequence[Hashable]) -> Choice:
    """The launch for the first of `tiles` that does not spill. A single tile is taken as it is."""
    grid, kernel, args = choice_for(tiles[0])
    if len(tiles) > 1 and (arch := target(args[0])) not in (None, TIMED_TARGET):
        constants = (arg for arg, kind in zip(args, kernel.annotations) if kind.constant)
        key = kernel, arch, runtime.current_scope().options, *constants, *map(_specialised_on, args)
        if key not in _chosen:
            _chosen[key] = _least_spilling([choice_for(tile) for tile in tiles])
        number, widened = _chosen[key]
        grid, kernel, args = choice_for(tiles[number])
        kernel = _with_warps(kernel, widened)
    return Choice(grid, kernel, args)
