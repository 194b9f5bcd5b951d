"""What `tileiras` produced: machine code by source line, its remarks, its costs, and our advice."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Literal

from ..compiler import AssemblyLine, Compilation
from ..ir import Op
from ..passes import Remark
from .records import Backend, Note, Pane, Row, count

STAGE = "tileiras"
_MOST_REGISTERS = 255
_LARGE_SHARED_BYTES = 114 * 1024

_SPILL_ADVICE = (
    "Spilled registers live in memory, which can make a kernel several times slower. Use smaller tiles, "
    "lower the occupancy hint, or spread the tiles over more threads with num_worker_warps=8."
)
_REGISTER_ADVICE = "That is all a thread can have, so larger tiles would spill."
_SHARED_ADVICE = (
    "Only one such block fits on a multiprocessor. If the kernel waits on memory, try smaller tiles or "
    "occupancy=2."
)
_DECLINED_ADVICE = {
    r"tensor.?core|mma": "Tensor cores need float16, bfloat16, tfloat32, float8 or int8 operands, "
    "in tiles of 16 or more a side.",
    r"\btma\b": "TMA needs a contiguous last axis, and a base address and other strides that are "
    "multiples of 16 bytes.",
}


def machine_pane(
    language: Literal["ptx", "sass"], lines: list[AssemblyLine], link: Callable[[Row, Op], None]
) -> Pane:
    """`link` ties a row to the op that it was made from."""
    rows = [Row(line.text, str(number)) for number, line in enumerate(lines, 1)]
    meanings = {}
    for row, line in zip(rows, lines):
        if line.op:
            link(row, line.op)
            meanings[line.op.spec.name] = line.op.spec.doc
    instructions = [row.text for row in rows if row.text.startswith(" ")]
    outcome = count(len(instructions), "instruction")
    if tensor := sum(
        bool(re.search(r"[A-Z]MMA\b|mma(_async|\.sync)|tcgen05\.mma", text)) for text in instructions
    ):
        outcome += f", {tensor:,} on tensor cores"
    return Pane(language, rows, meanings=meanings, outcome=f"{outcome}.")


def backend_report(compilation: Compilation) -> Backend:
    """Resources and remarks. Those of the kernel as a whole stand at its `def` line."""
    used = compilation.resources
    spills: Literal["warning", "info"] = "warning" if used.spill_bytes else "info"
    resources = [
        {"label": "registers", "value": str(used.registers), "level": "info"},
        {"label": "shared", "value": f"{used.shared_bytes / 1024:.3g} KiB", "level": "info"},
        {"label": "spilled", "value": f"{used.spill_bytes:,} B", "level": spills},
    ]
    if used.spill_bytes:
        advice = _SPILL_ADVICE
    elif used.registers >= _MOST_REGISTERS:
        advice = _REGISTER_ADVICE
    else:
        advice = _SHARED_ADVICE if used.shared_bytes > _LARGE_SHARED_BYTES else None
    notes = [Note(spills, STAGE, f"{used}.", compilation.loc, advice)]
    for remark in compilation.backend_remarks:
        level: Literal["warning", "info"] = "warning" if "spill" in remark.message else "info"
        notes.append(
            Note(level, STAGE, remark.message, remark.loc or compilation.loc, _advice(remark), remark.kind)
        )
    return Backend(resources, notes, compilation.backend_seconds)


def _advice(remark: Remark) -> str | None:
    found = (text for pattern, text in _DECLINED_ADVICE.items() if re.search(pattern, remark.message, re.I))
    return next(found, None) if remark.kind == "declined" else None
