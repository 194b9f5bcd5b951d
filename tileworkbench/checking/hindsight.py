"""Whether a reference that is computed after a launch uses what the launch wrote.

A function is called again, to see what it depends on. A value, or a copy that a function reads, was made
earlier, and is followed back through the caller's statements as far as the one that launched.
"""

import ast
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from tileworkbench import runtime
from tileworkbench.checking import syntax
from tileworkbench.checking.call_site import Argument
from tileworkbench.checking.effects import effects_of
from tileworkbench.checking.lineage import writes
from tileworkbench.checking.objections import Objection
from tileworkbench.checking.outputs import is_dense, is_same, tensors_in
from tileworkbench.checking.provenance import Provenance
from tileworkbench.checking.reach import may_launch, named_in, reached
from tileworkbench.checking.references import depends_on
from tileworkbench.runtime.arrays import Memory
from tileworkbench.runtime.sandbox.snapshot import storage_span

MAYBE_SPOILED = "a reference that may read what the kernel overwrote"
_ADVICE = "Compute the reference before the launch, or from a copy taken before it."


def about_reference(
    name: str, output: torch.Tensor, found: Provenance, reference: Any, argument: Argument
) -> Iterator[Objection]:
    spoiled = {runtime.span(each): each for each in (*found.overwritten, *[output] * bool(found.launches))}
    for span, tensor in ({runtime.span(each): each for each in found.other_outputs} | spoiled).items():
        history = _History(tensor, output, _last_to_write(tensor, found.launches))
        what = name if span == runtime.span(output) else "an array"
        uses = _uses(reference, found.expected.inputs, history, argument)
        values = [] if callable(reference) else list(found.expected.outputs.values())
        if not uses and history.hides(values, argument):
            line = (
                f"{found.launches[-1].name} updates {what} in place, and nothing shows whether the "
                "reference was computed before that. Pass a function of a copy taken before the launch."
            )
            yield Objection(MAYBE_SPOILED, line)
        sure = dataclasses.replace(history, surely=True)
        if uses and span in spoiled and not _uses(reference, found.expected.inputs, sure, argument):
            line = (
                f"The reference comes from a function that may have read {what} after the kernel overwrote "
                "it, depending on its branches. Pass the reference as a function of no arguments."
            )
            yield Objection(MAYBE_SPOILED, line, explains=True)
        elif uses and span in spoiled:
            line = f"The reference reads {what} after the kernel overwrote it. {_ADVICE}"
            yield Objection("a reference that reads what the kernel overwrote", line, fatal=True)
        elif uses and not runtime.overlap(span, runtime.span(output)):
            line = "The reference reads another array that the kernel wrote, and so shares its mistakes."
            yield Objection("a reference that reads what the kernel wrote", line, explains=True)


def _last_to_write(tensor: torch.Tensor, launches: Sequence[runtime.Launch]) -> runtime.Launch | None:
    writers = [each for each in launches if writes(each, tensor)]
    return next(reversed(writers or launches), None)


def _uses(reference: Any, inputs: Sequence[torch.Tensor], history: "_History", argument: Argument) -> bool:
    if not callable(reference):
        return history.uses([argument], [])
    others = [each for each in inputs if not runtime.overlap(storage_span(history.array), storage_span(each))]
    if len(others) < len(inputs) and depends_on(reference, history.array):
        return True
    place = dataclasses.replace(argument, node=None)
    copies = (each for each in others if history.uses([place], [each]))
    return history.uses([place], others) and any(depends_on(reference, each) for each in copies)


@dataclass
class _History:
    """Asks what was computed from `array` after `launch` wrote it. `output` is what is being checked."""

    array: torch.Tensor
    output: torch.Tensor
    launch: runtime.Launch | None
    surely: bool = False
    """Whether to leave out what the user's functions use only if a branch goes one way."""
    unplaced: list[torch.Tensor] = field(default_factory=list)
    """Values of which the source did not show whether they are older than the launch."""

    def _is_among(self, kind: str) -> bool:
        """Whether the array is among the launch's "updated" or "reworked" ones."""
        names = getattr(effects_of(self.launch), kind) if self.launch else ()
        return any(self.launch and self.launch.arrays[n].span == runtime.span(self.array) for n in names)

    def hides(self, values: Sequence[torch.Tensor], argument: Argument) -> bool:
        """Whether the launch works in place, and one of these may have been computed from its result."""
        if self.launch is None or not self._is_among("reworked"):
            return False
        unplaced = values if argument.node is None else self.unplaced
        unknown = {*map(Memory.of, unplaced)} - effects_of(self.launch).older
        return any(Memory.of(value) in unknown for value in values)

    def uses(self, arguments: Sequence[Argument], tensors: Sequence[torch.Tensor]) -> bool:
        """Whether the arguments of one call, or the caller's variables that hold `tensors`, come from it."""
        site, wanted = arguments[0], self._holders(arguments[0], tensors)
        if any(self._reads(each.node, site, wanted) for each in arguments if each.node):
            return True
        launched_at = self._position(site)
        for step in reversed(site.steps):
            if not wanted:
                return False
            sources = _sources(step, wanted)
            if self._launches(step, site, launched_at, makes=bool(sources)):
                made = wanted & syntax.changed_by(step) if sources and isinstance(step, ast.stmt) else ()
                self.unplaced += tensors_in([site.variables.get(name) for name in made])
                return False
            if launched_at and syntax.end(step) < launched_at:
                return False
            wanted -= _rebound(step)
            if any(self._reads(source, site, wanted) for source in sources):
                return True
        return not launched_at and self._caller_uses(site, wanted)

    def _caller_uses(self, site: Argument, wanted: set[str]) -> bool:
        """The launch came before the function that is checking, so the search goes on in its caller."""
        tensors = tensors_in([site.variables.get(name) for name in wanted])
        if tensors and (arguments := site.in_caller(wanted)):
            return self.uses(arguments, tensors)
        self.unplaced += tensors
        return False

    def _holders(self, site: Argument, tensors: Sequence[torch.Tensor]) -> set[str]:
        """The caller's variables that begin where one of these does."""
        starts = {runtime.span(each).start for each in tensors}
        names = {name for step in site.earlier for name in syntax.changed_by(step)} | set(site.parameters)
        values = ((name, site.variables.get(name)) for name in names if starts)
        return {name for name, value in values if is_dense(value) and _start(value) in starts}

    def _reads(self, node: ast.AST, site: Argument, wanted: set[str]) -> bool:
        """Whether an expression reads the array. The variables that it does read are `wanted` from now on."""
        values = list(reached(node, site.variables, surely=self.surely))
        # A whole list of a kernel's arguments has its outputs too, which a reference may well ignore.
        counted = values if self._is_among("updated") else filter(runtime.is_array, values)
        if any(map(self._is_part, tensors_in(list(counted)))):
            return True
        wanted |= self._holders(site, tensors_in(values))
        for name, _ in named_in(node, site.variables):
            held = tensors_in(site.variables.get(name))
            if not any(self._is_part(each) or is_same(each, self.output) for each in held):
                wanted.add(name)
        return False

    def _is_part(self, tensor: torch.Tensor) -> bool:
        whole, part = runtime.span(self.array), runtime.span(tensor)
        lies_inside = bool(part) and whole.start <= part.start and part.stop <= whole.stop
        return is_same(tensor, self.array) or lies_inside and self.array.is_contiguous()

    def _position(self, site: Argument) -> syntax.Position | None:
        """Where in the caller's source the launch was seen being made, if it was."""
        stack = effects_of(self.launch).stack if self.launch else ()
        found = (syntax.end_of_instruction(*each) for each in stack if site.is_in(each[0]))
        return next((each for each in found if each <= site.position), None)

    def _launches(self, step: ast.AST, site: Argument, seen: syntax.Position | None, *, makes: bool) -> bool:
        """Whether a step made the launch. Unseen, any code that we cannot read counts, unless it `makes` a
        value that the reference needs.
        """
        if seen:
            return syntax.start(step) < seen <= syntax.end(step)
        if self.launch is None:
            return True
        calls = [node for node in ast.walk(step) if isinstance(node, ast.Call)]
        calls = [call for call in calls if syntax.called(call) not in ("check", "print")]
        values = (each for call in calls for each in reached(call, site.variables))
        return any(isinstance(each, runtime.Kernel) if makes else may_launch(each) for each in values)


def _start(array: Any) -> int:
    return array.data_ptr() if isinstance(array, torch.Tensor) else array.ctypes.data


def _sources(step: ast.AST, wanted: set[str]) -> list[ast.expr]:
    """The expressions whose values a step puts into any of the `wanted` variables."""
    match step:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            return [value for target, value in zip(targets, values) if _roots(target) & wanted]
        case ast.Assign() | ast.AugAssign() | ast.AnnAssign() if step.value:
            return [step.value] * any(_roots(each) & wanted for each in syntax.targets_of(step))
        case ast.Expr(ast.Call(args=args, keywords=[*_, ast.keyword("out", target)])):
            return args * bool(_roots(target) & wanted)
        case ast.Expr(ast.Call(ast.Attribute(target, method), args)) if _roots(target) & wanted:
            return args if method.endswith("_") or method in ("append", "extend") else []
    return []


def _roots(target: ast.expr) -> set[str]:
    if isinstance(target, ast.Tuple | ast.List):
        return set().union(*map(_roots, target.elts))
    if isinstance(target, ast.Subscript | ast.Attribute | ast.Starred):
        return _roots(target.value)
    return {target.id} if isinstance(target, ast.Name) else set()


def _rebound(step: ast.AST) -> set[str]:
    """The variables whose earlier values a step discards."""
    match step:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "copy_" | "fill_" | "zero_"))):
            return {name}
    targets = syntax.targets_of(step) if isinstance(step, ast.Assign) else []
    names = (node for each in targets for node in ast.walk(each) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}
