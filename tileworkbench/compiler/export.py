"""Several compilations of a kernel as one file, with the source's real lines for profilers and debuggers."""

import contextlib
from collections.abc import Sequence
from typing import Literal

from .. import bytecode, toolchain
from ..ir.errors import TileCompilerExecutionError
from .compilation import Compilation

DebugInfo = Literal["line", "full", "none"]


def export_bytecode(compilations: Sequence[Compilation], debug_info: DebugInfo) -> bytes:
    first = compilations[0]
    functions = [compilation.function for compilation in compilations]
    return bytecode.write(functions, first.bytecode_version, arch=first.arch, debug_info=debug_info)


def export_cubin(compilations: Sequence[Compilation], debug_info: DebugInfo) -> bytes:
    first = compilations[0]

    def assemble() -> bytes:
        module = export_bytecode(compilations, debug_info)
        return toolchain.assemble(
            module, str(first.arch), opt_level=first.opt_level, debug_info=debug_info
        ).cubin

    with contextlib.suppress(toolchain.ToolFailure):
        cubin = assemble()
        if not any(
            c.planning and toolchain.Cubin(cubin, c.symbol).resources.spill_bytes for c in compilations
        ):
            return cubin
    for compilation in compilations:
        compilation.assemble()  # replans after a spill, and explains a failure
    try:
        return assemble()
    except toolchain.ToolFailure as failure:
        raise TileCompilerExecutionError(
            f"{failure} on the exported module, though each signature assembles alone with line information."
            f"\n{failure.output}",
            first.loc,
        ) from None
