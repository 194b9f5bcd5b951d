"""NVIDIA's back end: workarounds and our plan for a kernel's hints, then bytecode through `tileiras`."""

from collections.abc import Sequence

from ... import toolchain
from ...ir import Function
from ...ir.errors import TileError
from ...passes import Context
from ..interface import Backend
from ..machine_code import AssemblyLine, MachineCode
from . import diagnosis, planning, workarounds
from .machine_code import TileirasCode


class Tileiras(Backend):
    name = "tileiras"
    architectures = toolchain.ARCHITECTURES
    oldest_driver = 13000
    passes = (workarounds.PASS, planning.PASS)

    def missing(self) -> str | None:
        try:
            toolchain.find_assembler()
        except toolchain.ToolchainMissing as error:
            return error.message
        return None

    def assemble(self, function: Function, source: Sequence[AssemblyLine], context: Context) -> MachineCode:
        return TileirasCode(function, context)

    def explain(
        self, failure: toolchain.ToolFailure, function: Function, context: Context, tried: str
    ) -> TileError:
        return diagnosis.explain(failure, function, context, tried)
