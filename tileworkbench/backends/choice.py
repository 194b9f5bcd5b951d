"""The back ends, and which of them compiles a kernel."""

import warnings

from ..analysis.divisibility import Divisibility
from ..analysis.polling import spins
from ..ir import Function, Trait, ops
from ..ir.errors import TileUnsupportedFeatureError
from ..passes import Context, Remark
from .cuda import Cuda
from .cuda.layouts.relations import transposes
from .interface import Backend, BackendWarning
from .tileiras import Tileiras

BACKENDS: dict[str, Backend] = {backend.name: backend for backend in (Tileiras(), Cuda())}
ARCHITECTURES = tuple(
    sorted(
        {arch for each in BACKENDS.values() for arch in each.architectures}, key=lambda arch: int(arch[3:])
    )
)
_LARGEST_TILE = 1 << 18


def _transposes_ragged_rows(function: Function) -> bool:
    if not any(transposes(op) and op.result.type.element.bits <= 16 for op in function.ops):
        return False
    divisors = Divisibility(function)
    views = [op["strides"] for op in function.ops if op.spec is ops.make_tensor_view and op["strides"]]
    return bool(views) and all(1 in map(divisors.__getitem__, strides) for strides in views)


def preferred(function: Function, context: Context) -> tuple[str, str]:
    """The back end that should give the faster code, and the reason, to follow "because"."""
    if not context.planning:
        return "tileiras", "planning is off"
    if function.hints or any(op.get("hints") for op in function.ops):
        return "tileiras", "the kernel has hints, which only it reads"
    if any(op.spec.has(Trait.PRODUCT) for op in function.ops):
        return "tileiras", "it multiplies matrices faster, with the newer tensor-core instructions"
    if any(getattr(value.type, "size", 0) > _LARGEST_TILE for op in function.ops for value in op.results):
        return "tileiras", "a tile is too large for the registers of a cluster"
    if any(map(spins, function.ops)):
        return "tileiras", "the kernel spins on a lock, which fewer blocks at a time hand over sooner"
    if _transposes_ragged_rows(function):
        return "tileiras", "it is faster at transposing narrow elements whose rows are not aligned"
    return "cuda", "the kernel has no matrix product, and this back end streams memory faster"


def choose(
    function: Function, context: Context, asked: str | None, fallback: bool = True
) -> tuple[Backend, Remark]:
    """The back end for this Tile IR, and a remark that says why. `asked` is the user's choice."""
    name, reason = (asked, "you chose it") if asked else preferred(function, context)
    backend = BACKENDS[name]
    objection = backend.objection(function, context)
    if objection or (not asked and backend.missing()):
        refusal = f"{name} cannot compile {function.name}, as {objection or 'it is not installed'}"
        others = [each for each in _others(backend, function, context) if objection or not each.missing()]
        if others and (fallback or not asked):
            backend, reason = others[0], refusal
            if asked:
                warnings.warn(f"The back end {refusal}. {backend.name} takes over.", BackendWarning, 2)
        elif objection:
            raise TileUnsupportedFeatureError(f"The back end {refusal}", function.loc)
    return backend, Remark("choice", f"backend={backend.name}, because {reason}", function.loc)


def stand_in(failed: Backend, function: Function, context: Context) -> Backend | None:
    """An installed back end that can take over this Tile IR."""
    return next((each for each in _others(failed, function, context) if not each.missing()), None)


def _others(backend: Backend, function: Function, context: Context) -> list[Backend]:
    return [
        each for each in BACKENDS.values() if each is not backend and not each.objection(function, context)
    ]
