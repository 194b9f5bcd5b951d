"""Several compilations of a kernel as one file, with the source's real lines for profilers and debuggers."""

from collections.abc import Sequence
from typing import Literal

from .. import bytecode, toolchain
from ..backends.tileiras.workarounds import with_printf_escaped
from ..ir import Function
from ..ir.attributes import OCCUPANCY
from ..ir.errors import TileCompilerExecutionError
from .compilation import Compilation

DebugInfo = Literal["line", "full", "none"]


def export_bytecode(compilations: Sequence[Compilation], debug_info: DebugInfo) -> bytes:
    if toolchain.available():  # only the cubin shows whether a planned occupancy would hang
        compilations = [each.final if _has_planned_occupancy(each) else each for each in compilations]
    return _module([each.function for each in compilations], compilations[0], debug_info)


def _module(functions: Sequence[Function], first: Compilation, debug_info: DebugInfo) -> bytes:
    return bytecode.write(functions, first.bytecode_version, arch=first.arch, debug_info=debug_info)


def _has_planned_occupancy(compilation: Compilation) -> bool:
    given, final = (
        {entry.get(OCCUPANCY) for entry in stage.function.hints.values()} - {None}
        for stage in (compilation.tile_stages[0], compilation.tile_stages[-1])
    )
    return given != final


def export_cubin(compilations: Sequence[Compilation], debug_info: DebugInfo) -> bytes:
    first = compilations[0]
    module = _module([with_printf_escaped(each.final.function) for each in compilations], first, debug_info)
    try:
        return toolchain.assemble(
            module, str(first.arch), opt_level=first.opt_level, debug_info=debug_info
        ).cubin
    except toolchain.ToolFailure as failure:
        raise TileCompilerExecutionError(
            f"{failure} on the exported module, though each signature assembles alone with line information."
            f"\n{failure.output}",
            first.loc,
        ) from None
