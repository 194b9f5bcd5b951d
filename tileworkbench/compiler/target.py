"""The architecture to compile for where no GPU decides, and a kernel's hints for it."""

import contextlib
import dataclasses

from ..bytecode.target import Target
from ..ir import Function, Version, types
from ..ir.attributes import CTAS, OCCUPANCY, WARPS
from ..ir.errors import TileUnsupportedFeatureError
from ..language.hints import ByTarget, KernelHints

_DEFAULT_ARCHS = ("sm_90", "sm_100", "sm_107")
_ENTRY_HINTS = {"num_ctas": CTAS, "occupancy": OCCUPANCY, "num_worker_warps": WARPS}


def default_arch(function: Function) -> str:
    """Hopper, or the first architecture after it that has all of the kernel's dtypes."""
    elements = {getattr(value.type, "element", None) for op in function.ops for value in op.results}
    for arch in _DEFAULT_ARCHS:
        with contextlib.suppress(TileUnsupportedFeatureError):
            for element in elements:
                if isinstance(element, types.Scalar):
                    Target(max(Version), arch).check_element(element, None)
            break
    return arch


def with_hints(function: Function, hints: KernelHints, arch: str | None) -> Function:
    """Gives `function` the hints for `arch`; with no `arch`, those of every target that they name."""
    named = (hint.by_target for hint in vars(hints).values() if isinstance(hint, ByTarget))
    resolved = {}
    for target in [arch] if arch else ["default", *sorted(set().union(*named))]:
        values = hints.select(target)
        if entry := {key: values[name] for name, key in _ENTRY_HINTS.items() if name in values}:
            resolved[target] = entry
    return dataclasses.replace(function, hints=resolved) if resolved else function
