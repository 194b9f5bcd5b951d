"""Changes that might make a launch faster. `advice.py` finds out whether they do."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F

from tileworkbench import backends, runtime
from tileworkbench.checking.effects import effects_of
from tileworkbench.runtime.specialise import ALIGNMENT

from .evidence import Evidence

Grid = tuple[int, ...]
MOST_SIZES = 3
"""How many of a kernel's constants are varied."""
HINTS = ({"num_worker_warps": 8}, {"occupancy": 2}, {"occupancy": 8})


@dataclass(frozen=True, eq=False)
class Suggestion:
    """`grids` may suit a new tile size. `layouts` remake arrays, each as a function and as code."""

    change: str
    grids: Sequence[Grid] = ()
    constants: Mapping[str, int] = field(default_factory=dict)
    hints: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    layouts: Mapping[str, tuple[Callable[[torch.Tensor], torch.Tensor], str]] = field(default_factory=dict)


def keywords(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in values.items())


def _grids(launch: runtime.Launch, old: int, new: int) -> list[Grid]:
    """The grids that might suit a tile size changed from `old` to `new`, smallest first.

    The host code that made the grid is out of sight, so any of its axes may count these tiles.
    """
    lengths = {n for array in launch.arrays.values() for n in (*array.shape, math.prod(array.shape))}

    def counts(blocks: int) -> set[int]:
        tiled = {-(-n // new) for n in lengths if -(-n // old) == blocks}
        flattened = {
            blocks // tiles * -(-n // new)
            for n in lengths
            if n > old and blocks % (tiles := -(-n // old)) == 0
        }
        return {blocks, *(tiled or sorted(flattened)[:2])}

    return sorted(itertools.product(*map(counts, launch.grid)), key=lambda grid: (math.prod(grid), grid))


def _reads_undefined_padding(launch: runtime.Launch, old: int, new: int) -> bool:
    """Whether a load with no padding mode would newly pass an edge, and be right only by luck."""
    return any(
        extent == old and length % old == 0 and length % new
        for access in effects_of(launch).outline.accesses
        if access.reads and access.layout and access.tile and access.op["view"].type.padding is None
        for length, extent in zip(access.layout.shape, access.tile)
    )


def _tile_sizes(launch: runtime.Launch, evidence: Evidence) -> Iterator[Suggestion]:
    """Each constant that is a size of some tile: halved, doubled, and changed by enough to mend the grid."""
    extents = {
        n for op in launch.compilation.function.ops for r in op.results for n in getattr(r.type, "shape", ())
    }
    given = zip(launch.kernel.parameter_names, launch.kernel.annotations, launch.args)
    sizes = [(name, n) for name, kind, n in given if kind.constant and type(n) is int and n > 0]
    for name, old in [each for each in sizes if each[1] in extents or each[1].bit_count() == 1][:MOST_SIZES]:
        idle = 4 * evidence.processors // evidence.blocks
        far = max(old >> idle.bit_length(), 1) if idle > 4 else old * 8
        for new in dict.fromkeys(n for n in (old // 2, old * 2, far) if n):
            if not _reads_undefined_padding(launch, old, new):
                yield Suggestion(f"{name}={new}", _grids(launch, old, new), constants={name: new})


def _layouts(launch: runtime.Launch, evidence: Evidence) -> Iterator[Suggestion]:
    """Other strides for the same values. The time of rearranging them is not counted."""
    arrays = {
        name: arg for name, arg in zip(launch.kernel.parameter_names, launch.args) if torch.is_tensor(arg)
    }
    spans = [array.span for array in launch.arrays.values()]
    arrays = {  # a copy of an array would part it from those that share its memory
        name: x for name, x in arrays.items() if sum(runtime.overlap(runtime.span(x), s) for s in spans) == 1
    }
    traffic = [site.traffic for site in evidence.sites if site.traffic and site.traffic.array in arrays]
    aligned, turned = {}, {}
    for each in traffic:
        x = arrays[each.array]
        if each.is_strided and x.ndim and x.stride(-1) != 1:
            turned[each.array] = torch.Tensor.contiguous, "{}.contiguous()"
        elif each.is_strided and x.ndim >= 2:
            turned[each.array] = (lambda x: x.mT.contiguous().mT), "{}.mT.contiguous().mT"
        elif each.misalignment and x.ndim >= 2 and (extra := -x.shape[-1] % ALIGNMENT):
            code = f"torch.nn.functional.pad({{}}, (0, {extra}))[..., :-{extra}]"
            aligned[each.array] = (lambda x, extra=extra: F.pad(x, (0, extra))[..., :-extra]), code
        elif x.data_ptr() % ALIGNMENT or each.misalignment and not x.is_contiguous():
            aligned[each.array] = torch.Tensor.clone, "{}.clone()"
    for words, layouts in (("aligned to 16 bytes", aligned), ("stored in the order of the tiles", turned)):
        if layouts:
            yield Suggestion(f"{' and '.join(layouts)} {words} beforehand", layouts=layouts)


def suggestions(launch: runtime.Launch, evidence: Evidence) -> list[Suggestion]:
    found = [*_layouts(launch, evidence), *_tile_sizes(launch, evidence)]
    for name, backend in backends.BACKENDS.items():
        if name != evidence.backend and not backend.missing():
            found.append(Suggestion(f"backend={name!r}", options={"backend": name}))
    rounds = any(site.is_costly and not site.element.startswith("i") for site in evidence.sites)
    if rounds and not launch.compilation.options.fast_math:
        options = {"backend": "cuda", "fast_math": True}  # the other back end has no such option
        found.append(Suggestion("fast_math=True, which rounds less exactly", options=options))
    return found + list(_hints(launch)) if evidence.backend == "tileiras" else found


def _hints(launch: runtime.Launch) -> Iterator[Suggestion]:
    """Only `tileiras` reads them. The first leaves the kernel's own to the planner."""
    own: dict[str, Any] = {
        name: None for name, value in vars(launch.kernel.hints).items() if value and name != "opt_level"
    }
    for hints in [own] * bool(own) + [*HINTS]:
        if launch.kernel.hints.replace(**hints) != launch.kernel.hints:
            yield Suggestion(keywords(hints), hints=hints)
