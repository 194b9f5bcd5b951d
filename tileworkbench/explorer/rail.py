"""The rail: every stage of a compilation, run or not, with an account of what it did."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..backends import BACKENDS
from ..backends.program import BYTECODE
from ..compiler import Compilation, Stage
from ..compiler.compilation import FRONT_END
from ..ir import Op
from ..passes import PIPELINE
from .lineage import Step
from .records import StageSummary, count

TILE_IR, PTX, SASS = "Tile IR", "PTX", "SASS"
BYTECODE_PURPOSE = "Tile IR as the bytes that tileiras reads."
_KINDS_NAMED = 3


def summarise(compilation: Compilation, steps: list[Step]) -> list[StageSummary]:
    """`compilation` has one step for each of its stages."""
    rail = _with_missing(_that_ran(compilation.stages, steps), compilation)
    final = StageSummary(TILE_IR, "ir", "What the passes leave, and what the bytecode encodes.")
    if steps:
        final.index, final.size = len(steps) - 1, count(len(steps[-1].function.ops), "op")
    encoded = StageSummary(BYTECODE, "bytecode", BYTECODE_PURPOSE)
    if compilation.bytecode:
        encoded.size, encoded.seconds = f"{len(compilation.bytecode):,} B", compilation.bytecode_seconds
    rail += [
        final,
        encoded,
        StageSummary(PTX, "ptx", "The virtual instructions into which tileiras lowers the tiles."),
        StageSummary(SASS, "sass", f"The machine code that runs on {compilation.arch}."),
    ]
    if compilation.failed_stage:
        _mark_failure(rail, compilation.failed_stage)
    seen = Counter[str]()
    for stage in rail:
        seen[stage.name] += 1
        stage.name += f" ({seen[stage.name]})" if seen[stage.name] > 1 else ""
    return rail


def _that_ran(stages: Sequence[Stage], steps: list[Step]) -> list[StageSummary]:
    rail = []
    for i, (stage, step) in enumerate(zip(stages, steps)):
        summary = StageSummary(stage.name, "ir", stage.purpose, seconds=stage.seconds, index=i, is_pass=i > 0)
        if i == 0:
            summary.size = count(len(step.function.ops), "op")
        else:
            hinted = step.function.hints != steps[i - 1].function.hints
            summary.added, summary.removed = len(step.added), len(step.removed)
            summary.changed = step.changed + step.moved + hinted
            summary.outcome = _outcome(step, hinted)
        rail.append(summary)
    return rail


def _with_missing(ran: list[StageSummary], compilation: Compilation) -> list[StageSummary]:
    """Adds the passes that did not run, because they are off or come after a failure."""
    rail = ran[:1] or [StageSummary(FRONT_END, "ir", "Turns the Python source into typed IR.")]
    pending = ran[1:]
    backend = BACKENDS.get(str(compilation.backend))
    for step in (*PIPELINE, *(backend.passes if backend else ())):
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


def _mark_failure(rail: list[StageSummary], name: str) -> None:
    position = {FRONT_END: 0, BYTECODE: len(rail) - 3, **dict.fromkeys(BACKENDS, len(rail) - 2)}.get(name)
    if position is None:
        position = next((i for i, stage in enumerate(rail) if stage.status == "skipped"), len(rail) - 4)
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
        step.changed and f"updated {count(step.changed, 'op')}",
        step.moved and f"moved {count(step.moved, 'op')} to another block",
        hinted and "set the kernel's hints",
    ]
    sentence = "; ".join(part for part in parts if part) or "changed nothing"
    return f"{sentence[0].upper()}{sentence[1:]}."


def _kinds(ops: list[Op]) -> str:
    tally = Counter(op.spec.name for op in ops).most_common(_KINDS_NAMED)
    named = ", ".join(f"{number:,} {name}" for name, number in tally)
    others = len(ops) - sum(number for _, number in tally)
    return f"{named} and {others:,} more" if others else named
