"""What a back end produced: machine code by source line, its remarks, its costs, and our advice."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Literal

from ..compiler import AssemblyLine, Compilation
from ..display.text import counted
from ..ir import Op
from ..passes import Remark
from .records import Backend, Language, Note, Pane, Row

_TENSOR_CORE = re.compile(r"\b[A-Z]+MMA\b|mma(_async|\.sync)|tcgen05\.mma")
_MOST_REGISTERS = 255
_LARGE_SHARED_BYTES = 114 * 1024

_SPILL_ADVICE = (
    "Spilled registers live in memory, which can make a kernel several times slower. Use smaller tiles"
)
_SPILL_HINTS = ", lower the occupancy hint, or spread the tiles over more threads with num_worker_warps=8"
_REGISTER_ADVICE = "That is all a thread can have, so larger tiles would spill."
_SHARED_ADVICE = (
    "Only one such block fits on a multiprocessor. If the kernel waits on memory, try smaller tiles"
)
_SHARED_HINTS = " or occupancy=2"
_DECLINED_ADVICE = {
    r"tensor.?core|mma": "Tensor cores need float16, bfloat16, tfloat32, float8 or int8 operands, "
    "in tiles of 16 or more a side.",
    r"\btma\b": "TMA needs a contiguous last axis, and a base address and other strides that are "
    "multiples of 16 bytes.",
}


def assembler(compilation: Compilation) -> str:
    """The name of NVIDIA's compiler in a compilation's back end."""
    return {"cuda": "NVRTC", None: "the back end"}.get(compilation.backend, str(compilation.backend))


def listed(language: Language, lines: Sequence[AssemblyLine], link: Callable[[Row, Op], None]) -> Pane:
    """`link` ties a row to the op that it was made from."""
    pane = Pane(language, [Row(line.text, str(number)) for number, line in enumerate(lines, 1)])
    for row, line in zip(pane.rows, lines):
        if line.op:
            link(row, line.op)
            pane.meanings[line.op.spec.name] = line.op.spec.doc
    return pane


def machine_pane(compilation: Compilation, language: Language, link: Callable[[Row, Op], None]) -> Pane:
    lines = compilation.ptx_lines if language == "ptx" else compilation.sass_lines
    ops = _ops_behind(lines, compilation.backend_remarks)
    pane = listed(language, [line._replace(op=op) for line, op in zip(lines, ops)], link)
    instructions = [row.text for row in pane.rows if row.text.startswith(" ")]
    outcome = counted(len(instructions), "instruction")
    if tensor := sum(bool(_TENSOR_CORE.search(text)) for text in instructions):
        outcome += f", {tensor:,} on tensor cores"
    pane.outcome = f"{outcome}."
    return pane


def address(row: Row) -> int | None:
    """Where an instruction lies in the SASS."""
    found = re.match(r"\s*/\*(\w+)\*/", row.text)
    return int(found[1], 16) if found else None


def _ops_behind(lines: list[AssemblyLine], remarks: list[Remark]) -> list[Op | None]:
    """The op of each line.

    The cubin often gives a tensor-core instruction the place of whatever was scheduled beside it. So it
    goes to the matrix product with the nearest line, among those that use instructions of its shape.
    """
    found = [line.op for line in lines]
    products = [(i, op) for i, op in enumerate(found) if op and op.spec.name.startswith("mma")]
    shapes = {remark.op: _shape(remark.message) for remark in remarks}
    for i, line in enumerate(lines):
        if products and _TENSOR_CORE.search(line.text):
            shape = _shape(line.text)
            found[i] = min(products, key=lambda near: (shapes.get(near[1]) != shape, abs(near[0] - i)))[1]
    return found


def _shape(text: str) -> tuple[str, ...]:
    """M, N and K from "[64, 128, 16]", ".64x128x16" or ".m64n128k16"."""
    match = re.search(r"(\d+)(?:, |x|n)(\d+)(?:, |x|k)(\d+)", text)
    return match.groups() if match else ()


def backend_report(compilation: Compilation) -> Backend:
    """Resources and remarks. Those of the kernel as a whole stand at its `def` line."""
    used, stage = compilation.resources, assembler(compilation.final)
    spills: Literal["warning", "info"] = "warning" if used.spill_bytes else "info"
    resources = [
        {"label": "registers", "value": str(used.registers), "level": "info"},
        {"label": "shared", "value": f"{used.shared_bytes / 1024:.3g} KiB", "level": "info"},
        {"label": "spilled", "value": f"{used.spill_bytes:,} B", "level": spills},
    ]
    advice, reads_hints = None, compilation.final.backend == "tileiras"
    if used.spill_bytes:
        advice = f"{_SPILL_ADVICE}{_SPILL_HINTS * reads_hints}."
    elif used.registers >= _MOST_REGISTERS:
        advice = _REGISTER_ADVICE
    elif used.shared_bytes > _LARGE_SHARED_BYTES:
        advice = f"{_SHARED_ADVICE}{_SHARED_HINTS * reads_hints}."
    notes = [Note(spills, stage, f"{used}.", compilation.loc, advice)]
    for remark in compilation.backend_remarks:
        level: Literal["warning", "info"] = "warning" if "spill" in remark.message else "info"
        notes.append(
            Note(level, stage, remark.message, remark.loc or compilation.loc, _advice(remark), remark.kind)
        )
    return Backend(resources, notes, compilation.backend_seconds)


def _advice(remark: Remark) -> str | None:
    found = (text for pattern, text in _DECLINED_ADVICE.items() if re.search(pattern, remark.message, re.I))
    return next(found, None) if remark.kind == "declined" else None
