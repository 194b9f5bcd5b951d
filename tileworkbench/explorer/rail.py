"""The rail: every stage of a compilation, run or not, with an account of what it did."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..backends import BACKENDS
from ..backends.program import BYTECODE, SOURCE
from ..compiler import Compilation, Stage
from ..compiler.compilation import FRONT_END
from ..display.text import counted
from ..ir import Op
from ..passes import PIPELINE, Pass
from .backend import assembler
from .layouts import has_layouts
from .lineage import Step
from .records import StageSummary

TILE_IR, LAYOUT_VIEW, CUDA, PTX, SASS = "Tile IR", "layout view", "CUDA C++", "PTX", "SASS"
BYTECODE_PURPOSE = "Tile IR as bytes, in the format that NVIDIA's tools read."
_KINDS_NAMED = 3


def summarise(compilation: Compilation, steps: list[Step]) -> list[StageSummary]:
    """`compilation` has one step for each of its stages."""
    backend = BACKENDS.get(str(compilation.backend))
    ran, tiled = _that_ran(compilation.stages, steps), len(compilation.tile_stages)
    rail = _with_missing(ran[:tiled], [*PIPELINE, *(backend.passes if backend else ())], compilation)
    final = StageSummary(TILE_IR, "ir", "What the passes leave, and what the bytecode encodes.")
    if tiled:
        final.index, final.size = tiled - 1, counted(len(compilation.function.ops), "op")
    encoded = StageSummary(BYTECODE, "bytecode", BYTECODE_PURPOSE)
    if compilation.bytecode:
        encoded.size, encoded.seconds = f"{len(compilation.bytecode):,} B", compilation.bytecode_seconds
    rail += [final, encoded]
    if backend and backend.lowering:
        rail += _lowering(ran[tiled:], backend.lowering, compilation)
    rail += [
        StageSummary(PTX, "ptx", f"The virtual instructions that {assembler(compilation)} chose."),
        StageSummary(SASS, "sass", f"The machine code that runs on {compilation.arch}."),
    ]
    if compilation.failed_stage:
        _mark_failure(rail, compilation)
    seen = Counter[str]()
    for stage in rail:
        seen[stage.name] += 1
        stage.name += f" ({seen[stage.name]})" if seen[stage.name] > 1 else ""
    return rail


def _lowering(
    ran: list[StageSummary], passes: Sequence[Pass], compilation: Compilation
) -> list[StageSummary]:
    """The back end's own stages and the source that it prints, as far as it came."""
    rail = ran + [StageSummary(step.name, "ir", step.purpose, "skipped") for step in passes[len(ran) :]]
    for stage in rail:
        stage.is_pass = stage.is_lowering = True
    purpose = "Which thread holds each element of a tile, and the memory that a warp touches for it."
    drawn = StageSummary(LAYOUT_VIEW, "layouts", purpose, "done" if has_layouts(compilation) else "skipped")
    printed = StageSummary(
        CUDA, "cuda", "What each thread does, as the source that NVRTC compiles.", "skipped"
    )
    if compilation.cuda_lines:
        printed.status, printed.size = "done", counted(len(compilation.cuda_lines), "line")
    return [*rail, drawn, printed]


def _that_ran(stages: Sequence[Stage], steps: list[Step]) -> list[StageSummary]:
    rail = []
    for i, (stage, step) in enumerate(zip(stages, steps)):
        summary = StageSummary(stage.name, "ir", stage.purpose, seconds=stage.seconds, index=i, is_pass=i > 0)
        if i == 0:
            summary.size = counted(len(step.function.ops), "op")
        else:
            hinted = step.function.hints != steps[i - 1].function.hints
            summary.added, summary.removed = len(step.added), len(step.removed)
            summary.changed = step.changed + step.moved + hinted
            summary.outcome = _outcome(step, hinted)
            choices = sum(remark.kind == "choice" for remark in stage.remarks)
            if choices and type(stage.function) is not type(stages[i - 1].function) and not step.added:
                # What it chose travels beside the IR.
                summary.size, summary.outcome = counted(choices, "choice"), "The ops stay as they are."
        rail.append(summary)
    return rail


def _with_missing(
    ran: list[StageSummary], passes: list[Pass], compilation: Compilation
) -> list[StageSummary]:
    """Adds the passes that did not run, because they are off or come after a failure."""
    rail = ran[:1] or [StageSummary(FRONT_END, "ir", "Turns the Python source into typed IR.")]
    pending = ran[1:]
    for step in passes:
        if step.name in compilation.disabled_passes:
            stage = StageSummary(step.name, "ir", step.purpose, "off", "Switched off.", index=rail[-1].index)
        elif step.name in (names := [stage.name for stage in pending]):
            # The user's own passes may come before it.
            *own, stage = pending[: names.index(step.name) + 1]
            rail, pending = rail + own, pending[len(own) + 1 :]
        else:
            rail, pending = rail + pending, []
            stage = StageSummary(step.name, "ir", step.purpose, "skipped")
        stage.is_pass, stage.switch = True, None if step.required or not ran else step.name
        rail.append(stage)
    return rail + pending


def _mark_failure(rail: list[StageSummary], compilation: Compilation) -> None:
    name, names = str(compilation.failed_stage), [stage.name for stage in rail]
    listed = {FRONT_END: FRONT_END, BYTECODE: BYTECODE, SOURCE: CUDA, compilation.backend: PTX}.get(name)
    if listed:
        position = names.index(listed)
    else:
        # A pass that failed is the first that did not run. One of the user's is not in the rail yet.
        skipped = (i for i, stage in enumerate(rail) if stage.status == "skipped")
        position = next(skipped, names.index(TILE_IR))
        if position == names.index(TILE_IR) and compilation.backend is None and name in (*BACKENDS, "None"):
            position, name = position + 1, "back end"
        if rail[position].name != name:
            rail.insert(position, StageSummary(name, "ir", "", is_pass=True))
    rail[position].status = "failed"
    for stage in rail[position + 1 :]:
        if stage.status != "off":
            stage.status, stage.size = "skipped", None
            stage.outcome = f"Not reached: compilation stopped at {name}."


def _outcome(step: Step, hinted: bool) -> str:
    parts = [
        step.added and f"added {_kinds(step.added)}",
        step.removed and f"removed {_kinds(step.removed)}",
        step.changed and f"updated {counted(step.changed, 'op')}",
        step.moved and f"moved {counted(step.moved, 'op')} to another block",
        hinted and "set the kernel's hints",
    ]
    sentence = "; ".join(part for part in parts if part) or "changed nothing"
    return f"{sentence[0].upper()}{sentence[1:]}."


def _kinds(ops: list[Op]) -> str:
    tally = Counter(op.spec.name for op in ops).most_common(_KINDS_NAMED)
    named = ", ".join(f"{number:,} {name}" for name, number in tally)
    others = len(ops) - sum(number for _, number in tally)
    return f"{named} and {others:,} more" if others else named
