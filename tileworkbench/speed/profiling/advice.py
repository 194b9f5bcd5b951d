"""Tries suggestions. Each is compiled, held against the unchanged launch's result, and timed beside it."""

import contextlib
import dataclasses
import sys
from collections.abc import Mapping
from typing import Any

from tileworkbench import runtime
from tileworkbench.checking import Criteria, expected_of
from tileworkbench.checking.effects import effects_of
from tileworkbench.compiler import Compilation
from tileworkbench.display.text import first_line
from tileworkbench.runtime import sandbox
from tileworkbench.speed.checked_search import Checked, WrongResult
from tileworkbench.speed.entrant import Entrant
from tileworkbench.speed.launch_code import Variables
from tileworkbench.speed.search import Candidate, device_of, every, search
from tileworkbench.speed.timer import Call
from tileworkbench.speed.work import work_of

from .evidence import Evidence, Trial
from .suggestions import Suggestion, keywords, suggestions

UNCHANGED = Suggestion("no change")
KERNEL = "<kernel>"
"""The key of the kernel's own name among those of its arguments."""
_OUR_CALLERS = ("tileworkbench.runtime", "tileworkbench.speed", "tileworkbench.display")


def _stays_inside(launch: runtime.Launch) -> bool:
    """Whether no tile is known to lie wholly outside its array, which is undefined."""
    return not any(
        ((index.astype(int) * extent >= length) & (access.times > 0)).any()
        for access in effects_of(launch).outline.accesses
        if access.index and access.tile and access.layout
        for index, extent, length in zip(access.index, access.tile, access.layout.shape)
    )


class _Variants(Checked):
    """A launch whose arrays are ours, changed by one suggestion at a time."""

    def __init__(self, launch: runtime.Launch) -> None:
        super().__init__(device_of(launch.args))
        self.launch, effects = launch, effects_of(launch)
        for name in set(effects.written) - set(effects.read):  # or a candidate would find the answer there
            launch.tensors[name].zero_()
        result = sandbox.run(launch.kernel, launch.grid, launch.args)
        outputs = {name: result.tensors[name] for name in effects.written}
        self.expected = expected_of(outputs, Criteria(partial=True))

    def _scope(self, suggestion: Suggestion) -> contextlib.AbstractContextManager[None]:
        return runtime.compile_options(**suggestion.options, fallback=False)

    def _arguments(self, suggestion: Suggestion) -> tuple[Any, ...]:
        given = dict(zip(self.launch.kernel.parameter_names, self.launch.args))
        remade = {name: remake(given[name]) for name, (remake, _) in suggestion.layouts.items()}
        return tuple((given | remade | dict(suggestion.constants)).values())

    def _suits(self, changed: runtime.Launch) -> bool:
        """One that skips part of its input may be right by luck, as a maximum over half a row often is."""
        return _stays_inside(changed) and work_of([changed]).bytes >= work_of([self.launch]).bytes

    def compile(self, candidate: Candidate) -> list[Compilation]:
        candidate.kernel = self.launch.kernel.replace_hints(**candidate.config.hints)
        with self._scope(candidate.config):
            return [runtime.compile(candidate.kernel, self._arguments(candidate.config))]

    def enter(self, candidate: Candidate) -> Entrant:
        """Takes the smallest grid that gives the right result."""
        suggestion, arguments = candidate.config, self._arguments(candidate.config)
        with self._scope(suggestion):
            launches = (runtime.prepare(candidate.kernel, grid, arguments) for grid in suggestion.grids)
            grids = [each.grid for each in launches if self._suits(each)]
            if suggestion.grids and not grids:
                raise WrongResult("no grid suits it")
            *others, last = [candidate.grid] if candidate.grid else grids or [self.launch.grid]
            for candidate.grid in others:
                with contextlib.suppress(runtime.KernelFault):
                    entrant = Entrant.of_launch(candidate.kernel, candidate.grid, arguments, self.expected)
                    if not entrant.problem:
                        return entrant
            candidate.grid = last
            return Entrant.of_launch(candidate.kernel, last, arguments, self.expected)

    def timed(self, candidate: Candidate) -> Call:
        call = super().timed(candidate)

        def run() -> None:
            with self._scope(candidate.config):
                call.run()

        return dataclasses.replace(call, run=run)


def variable_names(launch: runtime.Launch) -> dict[str, str]:
    """Code for the kernel and each argument, in the names of the function that is making `launch`."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_OUR_CALLERS):
        frame = frame.f_back
    variables = Variables(frame)
    given = zip(launch.kernel.parameter_names, launch.args)
    names = {name: variables.expression(arg) or name for name, arg in given}
    return names | {KERNEL: variables.name(launch.kernel) or launch.name}


def _code(candidate: Candidate, names: Mapping[str, str]) -> str:
    suggestion: Suggestion = candidate.config
    texts = {**names, **{name: str(value) for name, value in suggestion.constants.items()}}
    lines = []
    for name, (_, remake) in suggestion.layouts.items():
        texts[name] = names[name] if names[name].isidentifier() else f"new_{name}"
        lines.append(f"{texts[name]} = {remake.format(names[name])}")
    kernel = texts.pop(KERNEL)
    if suggestion.hints:
        kernel += f".replace_hints({keywords(suggestion.hints)})"
    launch = (
        f"ct.launch(None, {candidate.grid}, {kernel}, ({', '.join(texts.values())}{',' * (len(texts) == 1)}))"
    )
    if suggestion.options:
        launch = f"with tw.compile_options({keywords(suggestion.options)}):\n    {launch}"
    return "\n".join([*lines, launch])


def _problem(candidate: Candidate) -> str:
    if candidate.error:
        return "another result" if isinstance(candidate.error, WrongResult) else first_line(candidate.error)
    return "" if candidate.samples else "interrupted"


def try_suggestions(launch: runtime.Launch, evidence: Evidence, names: Mapping[str, str]) -> Evidence:
    """`evidence` with its trials, fastest first. `launch` must have arrays of its own."""
    if not effects_of(launch).written:
        return _noted(evidence, "it writes nothing that could be checked")
    variants = _Variants(launch)
    ideas = [UNCHANGED, *suggestions(launch, evidence)]
    unchanged, *tried = search(variants, every(ideas), len(ideas), quiet=True).candidates
    if not unchanged.samples:
        return _noted(evidence, f"the unchanged launch gives {_problem(unchanged)} when it is repeated")
    trials = [
        Trial(each.config.change, _code(each, names), each.seconds, unchanged.seconds / each.seconds)
        if each.samples
        else Trial(each.config.change, "", problem=_problem(each))
        for each in tried
    ]
    return dataclasses.replace(evidence, trials=sorted(trials, key=lambda trial: -(trial.gain or 0)))


def _noted(evidence: Evidence, reason: str) -> Evidence:
    return dataclasses.replace(evidence, notes=[*evidence.notes, f"There is no advice, as {reason}."])
