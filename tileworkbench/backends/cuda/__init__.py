"""Our own back end: Tile IR to layouts, to thread IR, to CUDA C++, and through NVRTC to machine code."""

from collections.abc import Sequence

from ...ir import Function, Loc, Op
from ...passes import Context
from ...toolchain import nvrtc
from ..interface import Backend
from ..machine_code import AssemblyLine, MachineCode
from . import faults
from .layouts import plan
from .source.names import entry_name
from .source.printer import launch_shape, print_kernel
from .target import ARCHITECTURES, number_of
from .threads import barriers, lowering
from .tiles import addresses, block_order, expand, group_loads, l2_prefetch, postpone, reverse, trim, unroll


class Cuda(Backend):
    name = "cuda"
    architectures = ARCHITECTURES
    lowering = (
        expand.PASS,
        block_order.PASS,
        reverse.PASS,
        addresses.PASS,
        unroll.PASS,
        postpone.PASS,
        group_loads.PASS,
        l2_prefetch.PASS,
        trim.PASS,
        plan.PASS,
        lowering.PASS,
        barriers.PASS,
    )

    @property
    def oldest_driver(self) -> int:  # type: ignore[override]
        return 12000 if nvrtc.missing() else nvrtc.version()[0] * 1000

    def missing(self) -> str | None:
        return nvrtc.missing()

    def source(self, function: Function, context: Context) -> Sequence[AssemblyLine]:
        assert isinstance(function, lowering.Threaded)
        return print_kernel(function, number_of(context.arch))

    def assemble(self, function: Function, source: Sequence[AssemblyLine], context: Context) -> MachineCode:
        assert isinstance(function, lowering.Threaded)
        # Tile IR says where a product and a sum are rounded once, so NVRTC must not fuse others.
        options = ["--std=c++17", "--use_fast_math" if context.fast_math else "--fmad=false", "-w"]
        options += ["--minimal"] * (nvrtc.version() >= (12, 4))
        text = "".join(f"{line.text}\n" for line in source)

        def origin(line: int) -> tuple[Loc | None, Op | None]:
            return source[line - 1][1:] if 0 < line <= len(source) else (None, None)

        arch = context.arch or "sm_90"
        assembled = nvrtc.compile(text, arch, options)
        if faults.is_at_risk(assembled.ptx):
            assembled = nvrtc.compile(faults.with_origins_hidden(text), arch, options)
        assembled = nvrtc.renamed(assembled, entry_name(function.name), function.name)
        return MachineCode(assembled, function.name, origin, launch_shape(function), function.loc)
